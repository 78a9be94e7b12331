package yamltree

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
)

// decodeText turns a file as editors save it into UTF-8 with Unix line ends.
func decodeText(data []byte) (string, *Fault) {
	if order, ok := utf16Order(data); ok {
		decoded, err := textunicode.UTF16(order, textunicode.IgnoreBOM).NewDecoder().Bytes(data)
		if err != nil {
			return "", &Fault{Position{1, 1}, "the file is not valid UTF-16: save it as UTF-8"}
		}
		data = decoded
	}
	text := strings.TrimLeft(string(data), "\ufeff")
	text = strings.ReplaceAll(text, "\r\n", "\n")
	text = strings.ReplaceAll(text, "\r", "\n")
	return text, checkCharacters(text)
}

// utf16Order recognises UTF-16 by its byte order mark or, as YAML does, by the
// zero half of an ASCII first character.
func utf16Order(data []byte) (order textunicode.Endianness, ok bool) {
	switch {
	case len(data) < 2:
		return order, false
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), data[0] != 0 && data[1] == 0:
		return textunicode.LittleEndian, true
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), data[0] == 0 && data[1] != 0:
		return textunicode.BigEndian, true
	}
	return order, false
}

// checkCharacters refuses what would make a reviewer and the parser read
// different files: control characters, and text that changes direction.
func checkCharacters(text string) *Fault {
	at := Position{1, 1}
	for _, r := range text {
		switch {
		case r == '\n':
			at = Position{at.Line + 1, 0}
		case r == '\t', ' ' <= r && r <= '~':
		case r == utf8.RuneError:
			return &Fault{at, "the text is neither UTF-8 nor UTF-16: save the file as UTF-8"}
		case unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control):
			return &Fault{at, fmt.Sprintf("remove the invisible character %U", r)}
		}
		at.Column++
	}
	return nil
}
