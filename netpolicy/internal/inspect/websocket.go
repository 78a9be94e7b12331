package inspect

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// The bits of a WebSocket frame's first two bytes (RFC 6455, section 5.2).
const (
	frameFinal    = 0x80
	frameReserved = 0x70
	frameOpcode   = 0x0f
	frameMasked   = 0x80

	opcodeContinuation = 0
	length16           = 126
	length64           = 127
)

// webSocket scrubs the messages that a server sends. It follows the framing,
// since a value may span fragments, and a message's end must never be held
// back for the sake of the next.
func (s *scrubber) webSocket(server io.ReadWriteCloser) io.ReadWriteCloser {
	scrubbed, out := io.Pipe()
	relay := &frameRelay{from: bufio.NewReader(server), to: out, scrubber: s, fragments: scrubStream{scrubber: s}}
	go func() { out.CloseWithError(relay.run()) }()
	return &scrubbedSocket{PipeReader: scrubbed, server: server}
}

type scrubbedSocket struct {
	*io.PipeReader
	server io.ReadWriteCloser
}

func (s *scrubbedSocket) Write(p []byte) (int, error) { return s.server.Write(p) }
func (s *scrubbedSocket) Close() error                { return errors.Join(s.PipeReader.Close(), s.server.Close()) }

type frameRelay struct {
	from     *bufio.Reader
	to       io.Writer
	scrubber *scrubber
	// fragments is the message in progress. Control frames may interrupt it.
	fragments scrubStream
}

func (r *frameRelay) run() error {
	buffer := make([]byte, copyBufferSize)
	for {
		first, length, err := readFrameHeader(r.from)
		if err != nil {
			return err
		}
		stream, whole := &r.fragments, first&frameFinal != 0 && first&frameOpcode != opcodeContinuation
		if whole {
			stream = &scrubStream{scrubber: r.scrubber}
		}
		// A whole message keeps its one frame. Each piece of a fragment
		// becomes a fragment, since bytes may be held over to the next.
		header := frameHeader(first, length)
		for done := false; !done; header, first = nil, first&^frameOpcode {
			piece := buffer[:min(length, int64(len(buffer)))]
			n, err := io.ReadAtLeast(r.from, piece, min(len(piece), 1))
			if err != nil {
				return err
			}
			length -= int64(n)
			done = length == 0
			last := done && first&frameFinal != 0
			safe := stream.next(piece[:n], last)
			if !whole && last {
				header = frameHeader(first, int64(len(safe)))
			} else if !whole {
				header = frameHeader(first&^frameFinal, int64(len(safe)))
			}
			if _, err := r.to.Write(append(header, safe...)); err != nil {
				return err
			}
		}
	}
}

func readFrameHeader(r io.Reader) (first byte, length int64, err error) {
	var start [2]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return 0, 0, err
	}
	if start[0]&frameReserved != 0 || start[1]&frameMasked != 0 {
		return 0, 0, errors.New("the server sent a compressed or masked WebSocket frame")
	}
	var extended [8]byte
	switch start[1] {
	case length16:
		_, err = io.ReadFull(r, extended[6:])
	case length64:
		_, err = io.ReadFull(r, extended[:])
	default:
		extended[7] = start[1]
	}
	size := binary.BigEndian.Uint64(extended[:])
	if size > math.MaxInt64 {
		return 0, 0, errors.New("the server sent a WebSocket frame of impossible length")
	}
	return start[0], int64(size), err
}

func frameHeader(first byte, length int64) []byte {
	switch {
	case length < length16:
		return []byte{first, byte(length)}
	case length <= math.MaxUint16:
		return binary.BigEndian.AppendUint16([]byte{first, length16}, uint16(length))
	default:
		return binary.BigEndian.AppendUint64([]byte{first, length64}, uint64(length))
	}
}
