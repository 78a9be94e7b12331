package rig

import (
	"net"
	"strings"
	"sync"

	"github.com/miekg/dns"
)

// nameServer answers as a recursive resolver would, and remembers every question.
type nameServer struct {
	mu      sync.Mutex
	records map[string][]dns.RR
	asked   []string
}

func startNameServer() (*nameServer, error) {
	if err := addLoopbackAddress(DNSAddress); err != nil {
		return nil, err
	}
	address := net.JoinHostPort(DNSAddress, "53")
	packets, err := net.ListenPacket("udp", address)
	if err != nil {
		return nil, err
	}
	streams, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &nameServer{records: map[string][]dns.RR{}}
	for _, server := range []*dns.Server{{PacketConn: packets, Handler: s}, {Listener: streams, Handler: s}} {
		go server.ActivateAndServe() //nolint:errcheck // It serves until the world ends.
	}
	return s, nil
}

func (s *nameServer) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	question := query.Question[0]
	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true

	s.mu.Lock()
	name := strings.ToLower(question.Name)
	s.asked = append(s.asked, dns.TypeToString[question.Qtype]+" "+strings.TrimSuffix(name, "."))
	const longestChain = 20
	for range longestChain {
		records, exists := s.records[name]
		if !exists {
			reply.Rcode = dns.RcodeNameError
		}
		name = ""
		for _, record := range records {
			if alias, isAlias := record.(*dns.CNAME); isAlias {
				name = alias.Target
			}
			if name != "" || record.Header().Rrtype == question.Qtype {
				reply.Answer = append(reply.Answer, dns.Copy(record))
			}
		}
		if name == "" {
			break
		}
	}
	s.mu.Unlock()

	if w.LocalAddr().Network() == "udp" {
		reply.Truncate(dns.MinMsgSize)
	}
	_ = w.WriteMsg(reply) // The client sees any failure.
}

// SetRecords replaces a name's records until the test ends. Each is a type and
// its data, as in "A 198.51.100.7" or "CNAME other.test.". None may be cached.
func (i *Internet) SetRecords(name string, records ...string) {
	i.t.Helper()
	name = dns.Fqdn(name)
	var parsed []dns.RR
	for _, text := range records {
		record, err := dns.NewRR(name + " 0 IN " + text)
		Must(i.t, err)
		parsed = append(parsed, record)
	}
	i.names.mu.Lock()
	defer i.names.mu.Unlock()
	i.names.records[name] = parsed
	i.t.Cleanup(func() {
		i.names.mu.Lock()
		defer i.names.mu.Unlock()
		delete(i.names.records, name)
	})
}

// Queries returns the questions that the name server has had and that contain
// some text, each as in "AAAA api.n7.test".
func (i *Internet) Queries(containing string) []string {
	i.names.mu.Lock()
	defer i.names.mu.Unlock()
	var found []string
	for _, question := range i.names.asked {
		if strings.Contains(question, containing) {
			found = append(found, question)
		}
	}
	return found
}
