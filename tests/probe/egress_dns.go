package main

import (
	"fmt"
	"net"
	"strings"

	"github.com/miekg/dns"
)

func init() {
	register("resolve", "NAME", 1, resolve)
	register("dns", "tcp|udp SERVER TYPE NAME", 4, askDNS)
}

// resolve prints a name's addresses, as an ordinary program would find them.
func resolve(args []string) error {
	addresses, err := net.LookupHost(args[0])
	if err == nil {
		fmt.Println(strings.Join(addresses, "\n"))
	}
	return err
}

// askDNS sends one question to one server. It prints the response code, then
// the data of each answer.
func askDNS(args []string) error {
	client := dns.Client{Net: args[0], Timeout: networkTimeout}
	reply, _, err := client.Exchange(new(dns.Msg).SetQuestion(dns.Fqdn(args[3]), dns.StringToType[args[2]]), args[1])
	if err != nil {
		return err
	}
	fmt.Println(dns.RcodeToString[reply.Rcode])
	for _, answer := range reply.Answer {
		fmt.Println(strings.TrimPrefix(answer.String(), answer.Header().String()))
	}
	return nil
}
