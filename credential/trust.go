package credential

import (
	"bytes"
	"encoding/pem"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/gatekeys"
)

// The sandbox finds its trust in /dev, which is a tmpfs in every container: a
// mount point anywhere else would have to be made in the image.
const (
	// bundlePath holds the image's authorities and the gate's.
	bundlePath = "/dev/agentrun/ca-bundle.pem"
	// extraPath holds what Node adds to its built-in authorities.
	extraPath     = "/dev/agentrun/ca.pem"
	extraVariable = "NODE_EXTRA_CA_CERTS"
)

// bundleVariables each replace a tool's trusted authorities with a file.
func bundleVariables() []string {
	return []string{
		"SSL_CERT_FILE", // OpenSSL, and so Python and Ruby; Go; uv
		"CURL_CA_BUNDLE",
		"GIT_SSL_CAINFO",
		"REQUESTS_CA_BUNDLE",
		"PIP_CERT",
		"CARGO_HTTP_CAINFO",
	}
}

// trust adds the gate's authority to what the container trusted already.
func (d *delivery) trust(authority []byte) error {
	var bundle []byte
	imageBundle := ""
	for _, path := range gatekeys.BundlePaths() {
		if bundle = certificates(d.image.read(path)); len(bundle) > 0 {
			imageBundle = path
			break
		}
	}
	if imageBundle == "" {
		// pip and others bring roots of their own, which these variables displace.
		bundle = certificates(gatekeys.HostRoots())
	}
	included := []string{"", imageBundle}
	for _, name := range bundleVariables() {
		if path := lookup(d.spec.Process.Env, name); !slices.Contains(included, path) {
			included = append(included, path)
			bundle = append(bundle, certificates(d.image.read(path))...)
		}
		d.environment = append(d.environment, name+"="+bundlePath)
	}
	bundle = append(bundle, authority...)
	extra := append(certificates(d.image.read(lookup(d.spec.Process.Env, extraVariable))), authority...)
	d.environment = append(d.environment, extraVariable+"="+extraPath)

	if err := d.addFile(extraPath, extra, 0o444); err != nil {
		return err
	}
	// A program run with an empty environment reads the image's own bundle.
	// Where that is writable it is left alone: under a mount, installing
	// ca-certificates would fail.
	if imageBundle != "" && d.rootIsReadOnly() {
		if err := d.addFile(imageBundle, bundle, 0o444); err != nil {
			return err
		}
	}
	return d.addFile(bundlePath, bundle, 0o444)
}

// certificates returns a PEM file's certificates and nothing else. The image
// chooses the file, and could name one that the policy masks.
func certificates(file []byte) []byte {
	var kept bytes.Buffer
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			_ = pem.Encode(&kept, &pem.Block{Type: block.Type, Bytes: block.Bytes})
		}
	}
	return kept.Bytes()
}

func lookup(environment []string, name string) (value string) {
	for _, entry := range environment {
		if rest, found := strings.CutPrefix(entry, name+"="); found {
			value = rest
		}
	}
	return value
}
