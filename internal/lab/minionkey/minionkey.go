// Package minionkey makes the RSA key pairs of the lab's minions. [New] makes one
// ordinary pair, and a [Generator] makes many cheaply.
package minionkey

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync"
)

// Pair is the text of minion.pem and minion.pub.
type Pair struct{ Private, Public string }

// New generates a 2048-bit pair.
func New() (Pair, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return Pair{}, err
	}
	return encode(key), nil
}

func encode(key *rsa.PrivateKey) Pair {
	private := &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}
	return Pair{Private: string(pem.EncodeToMemory(private)), Public: EncodePublic(&key.PublicKey)}
}

// EncodePublic returns a public key in PEM, as Salt writes it.
func EncodePublic(key *rsa.PublicKey) string {
	der, _ := x509.MarshalPKIXPublicKey(key) // an RSA key always encodes
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}

// Fingerprint returns the public key's fingerprint as Salt shows it, or "" if the key
// is not PEM.
func (p Pair) Fingerprint() string {
	block, _ := pem.Decode([]byte(p.Public))
	if block == nil {
		return ""
	}
	_, body, _ := strings.Cut(string(pem.EncodeToMemory(block)), "\n")
	body, _, _ = strings.Cut(body, "-----END")
	return strings.ReplaceAll(fmt.Sprintf("% x", sha256.Sum256([]byte(body))), " ", ":")
}

// Generator makes 2048-bit pairs that are valid and distinct, but worthless as secrets:
// each new prime is paired with every earlier one, so that 15 primes serve 105 guests.
// The zero value is ready for use, and is safe for concurrent use.
type Generator struct {
	mu     sync.Mutex
	primes []*big.Int
	// partner is the index of the next prime to pair with the newest one.
	partner int
	made    []string
}

// PrivateKeys returns every private key that Next has returned.
func (g *Generator) PrivateKeys() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.made)
}

const publicExponent = 65537

// Next returns a pair that the generator has not returned before.
func (g *Generator) Next() Pair {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.partner >= len(g.primes)-1 {
		g.primes = append(g.primes, newPrime())
		g.partner = 0
	}
	p := g.primes[len(g.primes)-1]
	q := g.primes[g.partner]
	g.partner++

	totient := new(big.Int).Mul(minusOne(p), minusOne(q))
	key := &rsa.PrivateKey{
		PublicKey: rsa.PublicKey{N: new(big.Int).Mul(p, q), E: publicExponent},
		D:         new(big.Int).ModInverse(big.NewInt(publicExponent), totient),
		Primes:    []*big.Int{p, q},
	}
	pair := encode(key)
	g.made = append(g.made, pair.Private)
	return pair
}

// newPrime returns a 1024-bit prime. It sieves before it tests, which is much cheaper
// than rand.Prime.
func newPrime() *big.Int {
	const span, sieveLimit = 4096, 1 << 14
	for {
		random := make([]byte, 128)
		_, _ = rand.Read(random) // never fails
		random[0] |= 0xc0        // so that two of them multiply to 2048 bits
		start := new(big.Int).SetBytes(random)
		rest := new(big.Int)
		var composite [span]bool
		for n := int64(2); n < sieveLimit; n++ {
			for i := (n - rest.Mod(start, big.NewInt(n)).Int64()) % n; i < span; i += n {
				composite[i] = true
			}
		}
		for i := range int64(span) {
			if composite[i] {
				continue
			}
			p := new(big.Int).Add(start, big.NewInt(i))
			if p.ProbablyPrime(0) && rest.Mod(p, big.NewInt(publicExponent)).Int64() != 1 {
				return p
			}
		}
	}
}

func minusOne(n *big.Int) *big.Int { return new(big.Int).Sub(n, big.NewInt(1)) }
