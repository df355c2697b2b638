// Package hostkey names SSH host keys, in the form that a marker keeps.
package hostkey

import "golang.org/x/crypto/ssh"

// Describe returns a key's type and its SHA-256 fingerprint, with a space between.
// A certificate is named by the key in it.
func Describe(key ssh.PublicKey) string {
	key = Plain(key)
	return key.Type() + " " + ssh.FingerprintSHA256(key)
}

// Plain returns the key that a certificate is for, and any other key as it is.
func Plain(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}

// Parse describes the key in the text of a .pub file, if it has one.
func Parse(text string) (description string, ok bool) {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text))
	if err != nil {
		return "", false
	}
	return Describe(key), true
}

// Files are where OpenSSH keeps the public halves of its host keys.
func Files() []string {
	return []string{"/etc/ssh/ssh_host_ed25519_key.pub", "/etc/ssh/ssh_host_ecdsa_key.pub", "/etc/ssh/ssh_host_rsa_key.pub"}
}
