package main

import "net"

func init() {
	register("send", "udp|unixgram ADDRESS MESSAGE", 3, send)
}

// send sends one datagram, and waits for no reply.
func send(args []string) error {
	conn, err := net.Dial(args[0], args[1])
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Write([]byte(args[2]))
	return err
}
