package resolve

import (
	"context"
	"crypto/rand"
	"net/netip"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/agentrun/agentrun/netpolicy/internal/firewall"
)

// optionCookie is the EDNS option of RFC 7873, which servers pass over safely.
const optionCookie = 10

type cookie [8]byte

// askDocker asks Docker's resolver, which knows the container's siblings.
//
// Older versions forward other names from inside the container's namespace,
// with sockets that look like the sandbox's, so the query comes back to the
// gate. A random cookie lets [Resolver.Forwarded] know it again. It goes by TCP,
// which keeps the address that Docker meant it for, and on which the sandbox
// can't forge an answer over the loopback that they share.
func (r *Resolver) askDocker(ctx context.Context, question dnsmessage.Question) (*dnsmessage.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*attemptTimeout)
	defer cancel()
	var secret cookie
	rand.Read(secret[:])
	r.withDocker.Store(secret, question)
	defer r.withDocker.Delete(secret)
	return r.exchange(ctx, firewall.DockerResolver(), false, question, dnsmessage.Option{Code: optionCookie, Data: secret[:]})
}

// Forwarded reports whether a captured query is one of this resolver's own,
// which Docker has forwarded.
func (r *Resolver) Forwarded(query *dnsmessage.Message) bool {
	for _, record := range query.Additionals {
		extension, isExtension := record.Body.(*dnsmessage.OPTResource)
		if !isExtension {
			continue
		}
		for _, option := range extension.Options {
			if option.Code == optionCookie && len(option.Data) == len(cookie{}) {
				asked, pending := r.withDocker.Load(cookie(option.Data))
				return pending && sameQuestion(asked.(dnsmessage.Question), query.Questions[0])
			}
		}
	}
	return false
}

// Relay takes the question of a [Resolver.Forwarded] query to the server that
// Docker chose, and returns the aliases and records that answer it.
func (r *Resolver) Relay(ctx context.Context, server netip.AddrPort, question dnsmessage.Question) (dnsmessage.RCode, []dnsmessage.Resource) {
	reply, err := r.ask(ctx, server, question)
	if err != nil {
		return dnsmessage.RCodeServerFailure, nil
	}
	var answers []dnsmessage.Resource
	for _, record := range reply.Answers {
		if record.Header.Type == question.Type || record.Header.Type == dnsmessage.TypeCNAME {
			answers = append(answers, record)
		}
	}
	return reply.RCode, answers
}
