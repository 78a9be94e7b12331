package gatekeys

import "os"

// BundlePaths returns the places where Linux distributions keep their
// trusted authorities as one PEM file, the commonest first.
func BundlePaths() []string {
	return []string{
		"/etc/ssl/certs/ca-certificates.crt",
		"/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
		"/etc/ssl/ca-bundle.pem",
		"/etc/ssl/cert.pem",
	}
}

// HostRoots returns this host's bundle, or nil if it has none.
func HostRoots() []byte {
	for _, path := range BundlePaths() {
		if bundle, err := os.ReadFile(path); err == nil {
			return bundle
		}
	}
	return nil
}
