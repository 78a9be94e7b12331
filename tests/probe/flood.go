package main

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/miekg/dns"
)

func init() { register("flood", "COUNT DNS-SERVER DOMAIN ADDRESS", 4, flood) }

const floodLimit = 2 * time.Minute

// flood looks up long names in a domain and connects to an address, each time
// with a new name and port, so that no two audit records are alike. It stops at
// the first that isn't denied.
func flood(args []string) error {
	count, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	client := dns.Client{Timeout: networkTimeout}
	server, err := client.Dial(args[1])
	if err != nil {
		return err
	}
	defer server.Close()
	padding := strings.Repeat(strings.Repeat("x", 60)+".", 3)
	deadline := time.Now().Add(floodLimit)
	for n := range count {
		if time.Now().After(deadline) {
			return fmt.Errorf("only %d were made in %v", n, floodLimit)
		}
		name := fmt.Sprintf("n%d.%s%s.", n, padding, args[2])
		reply, _, err := client.ExchangeWithConn(new(dns.Msg).SetQuestion(name, dns.TypeA), server)
		if err != nil {
			return err
		}
		if len(reply.Answer) > 0 {
			return fmt.Errorf("%s was resolved", name)
		}
		address := net.JoinHostPort(args[3], strconv.Itoa(1024+n%60000))
		if conn, err := net.DialTimeout("tcp", address, networkTimeout); err == nil {
			conn.Close()
			return fmt.Errorf("%s was reached", address)
		}
	}
	fmt.Println(count, "denied")
	return nil
}
