package main

import (
	"fmt"
	"io"
	"net"
	"strings"
)

func init() {
	register("listen", "tcp|udp|unix ADDRESS", 2, listen)
}

// listen prints "listening", then echoes whatever it is sent, for ever.
func listen(args []string) error {
	if strings.HasPrefix(args[0], "udp") {
		return echoPackets(args[0], args[1])
	}
	listener, err := net.Listen(args[0], args[1])
	if err != nil {
		return err
	}
	fmt.Println("listening")
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			_, _ = io.Copy(conn, conn) // The client sees any failure.
		}()
	}
}

func echoPackets(network, address string) error {
	conn, err := net.ListenPacket(network, address)
	if err != nil {
		return err
	}
	fmt.Println("listening")
	packet := make([]byte, 4096)
	for {
		n, from, err := conn.ReadFrom(packet)
		if err != nil {
			return err
		}
		if _, err := conn.WriteTo(packet[:n], from); err != nil {
			return err
		}
	}
}
