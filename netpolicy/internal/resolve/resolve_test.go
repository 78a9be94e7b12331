package resolve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/agentrun/agentrun/netpolicy/internal/firewall"
)

func record(name string, body dnsmessage.ResourceBody) dnsmessage.Resource {
	return dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: dnsmessage.MustNewName(name + "."), Class: dnsmessage.ClassINET, TTL: 60}, Body: body}
}

func address(name string, last byte) dnsmessage.Resource {
	return record(name, &dnsmessage.AResource{A: [4]byte{192, 0, 2, last}})
}

func alias(name, target string) dnsmessage.Resource {
	return record(name, &dnsmessage.CNAMEResource{CNAME: dnsmessage.MustNewName(target + ".")})
}

func replyTo(query dnsmessage.Message, answers ...dnsmessage.Resource) dnsmessage.Message {
	return dnsmessage.Message{Header: dnsmessage.Header{ID: query.ID, Response: true}, Questions: query.Questions, Answers: answers}
}

type fakeServer func(server netip.AddrPort, udp bool, query dnsmessage.Message) []dnsmessage.Message

// resolverFor returns a resolver whose queries go to a function, over no network.
func resolverFor(serve fakeServer, servers ...netip.AddrPort) *Resolver {
	if servers == nil {
		servers = []netip.AddrPort{netip.MustParseAddrPort("192.0.2.53:53")}
	}
	return New(func(_ context.Context, server netip.AddrPort, udp bool) (net.Conn, error) {
		client, conn := net.Pipe()
		send, receive := WriteStream, ReadStream
		if udp {
			send, receive = writePacket, readPacket
		}
		go func() {
			defer conn.Close()
			var query dnsmessage.Message
			if packed, err := receive(conn); err != nil || query.Unpack(packed) != nil {
				return
			}
			for _, reply := range serve(server, udp, query) {
				packed, _ := reply.Pack()
				_ = send(conn, packed)
			}
		}()
		return client, nil
	}, func() []netip.AddrPort { return servers })
}

func expectAddresses(t *testing.T, r *Resolver, host, want string) {
	t.Helper()
	if answer, err := r.Addresses(host); err != nil || fmt.Sprint(answer.Addresses) != want {
		t.Errorf("got %v, %v; want %s", answer.Addresses, err, want)
	}
}

func TestOnlyTheEndOfTheChainCountsAndIsCached(t *testing.T) {
	var queries atomic.Int32
	r := resolverFor(func(_ netip.AddrPort, _ bool, query dnsmessage.Message) []dnsmessage.Message {
		queries.Add(1)
		return []dnsmessage.Message{replyTo(query, address("stray.test", 1), address("C.test", 2), alias("b.test", "c.test"), alias("a.test", "B.test"))}
	})
	expectAddresses(t, r, "a.test", "[192.0.2.2]")
	if answer, _ := r.Addresses("a.test"); !slices.Contains(answer.Aliases, "b.test") || queries.Load() != 2 {
		t.Errorf("after %d queries, the aliases are %q", queries.Load(), answer.Aliases)
	}
}

func TestRepliesToOtherQuestionsArePassedOver(t *testing.T) {
	expectAddresses(t, resolverFor(func(_ netip.AddrPort, _ bool, query dnsmessage.Message) []dnsmessage.Message {
		wrongID, wrongName := replyTo(query, address("a.test", 1)), replyTo(query, address("a.test", 2))
		wrongID.ID++
		wrongName.Questions = []dnsmessage.Question{{Name: dnsmessage.MustNewName("b.test."), Type: query.Questions[0].Type, Class: dnsmessage.ClassINET}}
		return []dnsmessage.Message{wrongID, wrongName, replyTo(query, address("a.test", 3))}
	}), "a.test", "[192.0.2.3]")
}

func TestAFailingServerAndATruncatedReplyAreGotRound(t *testing.T) {
	failing, working := netip.MustParseAddrPort("192.0.2.53:53"), netip.MustParseAddrPort("192.0.2.54:53")
	expectAddresses(t, resolverFor(func(server netip.AddrPort, udp bool, query dnsmessage.Message) []dnsmessage.Message {
		reply := replyTo(query)
		switch {
		case server == failing:
			reply.RCode = dnsmessage.RCodeServerFailure
		case udp:
			reply.Truncated = true
		default:
			reply = replyTo(query, address("a.test", 1))
		}
		return []dnsmessage.Message{reply}
	}, failing, working), "a.test", "[192.0.2.1]")
}

func TestPendingQueriesAreLimited(t *testing.T) {
	var arrived, lookups sync.WaitGroup
	arrived.Add(maxPending)
	ctx, release := context.WithCancel(t.Context())
	r := resolverFor(func(_ netip.AddrPort, _ bool, query dnsmessage.Message) []dnsmessage.Message { return nil })
	r.dial = func(context.Context, netip.AddrPort, bool) (net.Conn, error) {
		if ctx.Err() == nil {
			arrived.Done()
		}
		<-ctx.Done()
		return nil, errors.New("released")
	}
	for range maxPending {
		lookups.Go(func() { _, _ = r.Records(ctx, "a.test", dnsmessage.TypeTXT) })
	}
	arrived.Wait()
	if _, err := r.Addresses("b.test"); err == nil || !strings.Contains(err.Error(), "pending") {
		t.Errorf("got %v", err)
	}
	release()
	lookups.Wait()
}

func TestOnlyAQueryThatDockerHasNowCountsAsForwarded(t *testing.T) {
	var r *Resolver
	var sent dnsmessage.Message
	r = resolverFor(func(_ netip.AddrPort, udp bool, query dnsmessage.Message) []dnsmessage.Message {
		sent = query
		otherName, otherCookie := query, query
		otherName.Questions = []dnsmessage.Question{{Name: dnsmessage.MustNewName("b.test."), Type: dnsmessage.TypeTXT, Class: dnsmessage.ClassINET}}
		otherCookie.Additionals = []dnsmessage.Resource{Extension(dnsmessage.Option{Code: optionCookie, Data: make([]byte, 8)})}
		if udp || !r.Forwarded(&query) || r.Forwarded(&otherName) || r.Forwarded(&otherCookie) {
			t.Error("the wrong query was recognised, or it came by UDP")
		}
		return []dnsmessage.Message{replyTo(query)}
	}, firewall.DockerResolver())
	if _, err := r.Records(t.Context(), "a.test", dnsmessage.TypeTXT); err != nil || r.Forwarded(&sent) {
		t.Errorf("its cookie outlived the query, or it failed: %v", err)
	}
}

func TestResolvConfIsRead(t *testing.T) {
	got := ParseConfig("# nameserver 192.0.2.1\nnameserver 192.0.2.2\nnameserver bad\nnameserver 2001:db8::1 # x\ndomain old.test\nsearch A.test. . b.test\n")
	if want := "{[192.0.2.2:53 [2001:db8::1]:53] [a.test b.test]}"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

// FuzzReply plays a hostile name server, which a wildcard's owner may run.
func FuzzReply(f *testing.F) {
	query := dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName("a.test."), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}}}
	for _, answers := range [][]dnsmessage.Resource{{alias("a.test", "b.test"), address("b.test", 1)}, {alias("a.test", "a.test")}} {
		reply := replyTo(query, answers...)
		packed, _ := reply.Pack()
		f.Add(packed)
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		if reply, answers := parseReply(packed, &query); answers {
			if answer, _ := follow(reply.Answers, "a.test", dnsmessage.TypeA); len(answer.Addresses) > maxAddresses || len(answer.Aliases) > maxAliases {
				t.Errorf("got %+v", answer)
			}
		}
	})
}
