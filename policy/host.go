package policy

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// The limits of DNS, from RFC 1035.
const (
	maxHostLength  = 253
	maxLabelLength = 63
)

// CanonicalHost returns the one spelling under which a host name is matched
// and dialled: lower-case ASCII, with no trailing dot. It refuses a wildcard,
// an address, and anything that a resolver might take for an address.
func CanonicalHost(name string) (string, error) {
	host, err := canonicalHost(name)
	if err != nil {
		return "", fmt.Errorf("%q is not a host name: %w", name, err)
	}
	return host, nil
}

func canonicalHost(name string) (string, error) {
	if len(name) > utf8.UTFMax*maxHostLength {
		return "", errors.New("it is too long")
	}
	if !utf8.ValidString(name) {
		return "", errors.New("it is not valid UTF-8")
	}
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		// Unlike idna.Lookup, this lets through the underscores and doubled
		// hyphens that real hosts have. checkLabel has the last word.
		profile := idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
		var err error
		if name, err = profile.ToASCII(name); err != nil {
			return "", err
		}
	}
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	if len(name) > maxHostLength {
		return "", errors.New("it is too long")
	}
	var last string
	for last = range strings.SplitSeq(name, ".") {
		if err := checkLabel(last); err != nil {
			return "", err
		}
	}
	if isNumber(last) {
		return "", errors.New("it ends in a number")
	}
	return name, nil
}

func checkLabel(label string) error {
	switch {
	case label == "":
		return errors.New("it has an empty label")
	case len(label) > maxLabelLength:
		return fmt.Errorf("a label is longer than %d characters", maxLabelLength)
	case label[0] == '-':
		return errors.New("a label begins with a hyphen")
	}
	for _, r := range label {
		if !isAlphanumeric(r) && r != '-' && r != '_' {
			return fmt.Errorf("it contains %q", r)
		}
	}
	return nil
}

// isNumber reports whether inet_aton would read a label as part of an address.
func isNumber(label string) bool {
	if digits, ok := strings.CutPrefix(label, "0x"); ok {
		return strings.Trim(digits, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}
