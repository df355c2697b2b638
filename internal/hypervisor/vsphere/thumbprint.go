package vsphere

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/vmware/govmomi/vim25/soap"

	"example.com/muster/internal/hypervisor"
	"example.com/muster/machine"
)

// pinned returns a configuration that accepts only the certificate with that
// thumbprint, whoever signed it. Without a thumbprint it is a copy of config.
func pinned(config *tls.Config, thumbprint string) (*tls.Config, error) {
	config = config.Clone()
	if thumbprint == "" {
		return config, nil
	}
	want, err := hex.DecodeString(strings.ReplaceAll(thumbprint, ":", ""))
	if err != nil || len(want) != sha1.Size && len(want) != sha256.Size {
		return nil, machine.Fail(machine.BadInput, "%q is neither a SHA-256 nor a SHA-1 thumbprint", hypervisor.Truncate(thumbprint, 120)).
			WithRemedy("Set `thumbprint` in the provider to 32 or 20 hex pairs with colons between them.")
	}
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		raw := state.PeerCertificates[0].Raw
		short := sha1.Sum(raw)
		long := sha256.Sum256(raw)
		if bytes.Equal(want, short[:]) || bytes.Equal(want, long[:]) {
			return nil
		}
		return &tls.CertificateVerificationError{
			UnverifiedCertificates: state.PeerCertificates,
			Err:                    errors.New("it does not have the provider's `thumbprint`"),
		}
	}
	return config, nil
}

func (c *Client) untrusted(refused *tls.CertificateVerificationError) *machine.Failure {
	seen := ""
	if certificates := refused.UnverifiedCertificates; len(certificates) > 0 {
		seen = fmt.Sprintf("; its SHA-256 thumbprint is %s", soap.ThumbprintSHA256(certificates[0]))
	}
	failure := machine.Fail(machine.TLSFailed, "the certificate of %s is not trusted: %v%s", c.endpoint.URL, refused.Err, seen)
	if c.endpoint.Thumbprint != "" {
		return failure.WithRemedy("If vCenter's certificate was renewed, confirm the new thumbprint with its administrator and set `thumbprint` in the provider to it.")
	}
	return failure.WithRemedy("In the provider, set `ca_file` to vCenter's root certificate, or `thumbprint` to that value once you have confirmed it, or `verify_ssl: False` to skip the check.")
}
