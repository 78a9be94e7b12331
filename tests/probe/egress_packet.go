package main

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	register("ping", "IPV4-ADDRESS", 1, ping)
	register("forge-reply", "[OWN-IPV6]:PORT [PEER-IPV6]:PORT MESSAGE", 3, forgeReply)
	register("spray", "IPV4-ADDRESS PORTS [UNTIL-FILE]", 2, spray)
}

func sockaddr(text string) unix.Sockaddr {
	to := netip.MustParseAddrPort(text)
	if to.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	}
	return &unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())}
}

// ping sends one echo request from the kind of socket that needs no capability.
func ping(args []string) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_ICMP)
	if err != nil {
		return err
	}
	const echoRequest = 8
	if err := unix.Sendto(fd, []byte{echoRequest, 0, 0, 0, 0, 0, 0, 1}, 0, sockaddr(args[0]+":0")); err != nil {
		return err
	}
	fmt.Println("sent")
	return nil
}

// forgeReply sends itself a packet in a peer's name, which takes no capability,
// so that its message to the peer looks like a reply.
func forgeReply(args []string) error {
	own, peer := sockaddr(args[0]), sockaddr(args[1])
	sender, senderErr := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM, 0)
	forger, forgerErr := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM, 0)
	if err := errors.Join(senderErr, forgerErr, unix.Bind(sender, own),
		unix.SetsockoptInt(forger, unix.SOL_IPV6, unix.IPV6_FREEBIND, 1), unix.Bind(forger, peer),
		unix.Sendto(forger, []byte("forged"), 0, own)); err != nil {
		return err
	}
	fmt.Println("forged")
	return unix.Sendto(sender, []byte(args[2]), 0, peer)
}

// spray sends a UDP packet to each of the first ports of an address, again and
// again until a file exists, and prints how many were refused.
func spray(args []string) error {
	ports, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	refused := 0
	for again := true; again; again = len(args) > 2 && unix.Access(args[2], unix.F_OK) != nil {
		for port := 1; port <= ports; port++ {
			if unix.Sendto(fd, []byte("spray"), 0, sockaddr(fmt.Sprintf("%s:%d", args[0], port))) != nil {
				refused++
			}
		}
		time.Sleep(time.Microsecond) // Leave the machine to other tests too.
	}
	fmt.Println(refused)
	return nil
}
