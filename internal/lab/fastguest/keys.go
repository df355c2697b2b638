package fastguest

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

// keyring makes the keys of a template and its clones. They are valid and
// distinct, but worthless as secrets: each new prime is paired with every earlier
// one, so that 15 primes serve 105 guests. All have 2048 bits.
type keyring struct {
	mu      sync.Mutex
	primes  []*big.Int
	partner int
	made    []string
}

const publicExponent = 65537

type keyPair struct{ private, public string }

func (k *keyring) next() keyPair {
	k.mu.Lock()
	defer k.mu.Unlock()
	for k.partner >= len(k.primes)-1 {
		k.primes = append(k.primes, newPrime())
		k.partner = 0
	}
	p := k.primes[len(k.primes)-1]
	q := k.primes[k.partner]
	k.partner++

	totient := new(big.Int).Mul(minusOne(p), minusOne(q))
	key := &rsa.PrivateKey{
		PublicKey: rsa.PublicKey{N: new(big.Int).Mul(p, q), E: publicExponent},
		D:         new(big.Int).ModInverse(big.NewInt(publicExponent), totient),
		Primes:    []*big.Int{p, q},
	}
	public, _ := x509.MarshalPKIXPublicKey(&key.PublicKey) // an RSA key always encodes
	pair := keyPair{
		private: string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
		public:  string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})),
	}
	k.made = append(k.made, pair.private)
	return pair
}

// newPrime sieves before it tests, which is much cheaper than rand.Prime.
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
			if p := new(big.Int).Add(start, big.NewInt(i)); p.ProbablyPrime(0) && rest.Mod(p, big.NewInt(publicExponent)).Int64() != 1 {
				return p
			}
		}
	}
}

func minusOne(n *big.Int) *big.Int { return new(big.Int).Sub(n, big.NewInt(1)) }

// PrivateKeys returns, in PEM, every private key ever made in this guest, its
// template or another of its clones.
func (g *Guest) PrivateKeys() []string {
	g.keys.mu.Lock()
	defer g.keys.mu.Unlock()
	return slices.Clone(g.keys.made)
}

func (g *Guest) pairIn(folder string) (keyPair, bool) {
	pair := keyPair{g.disk.get(folder + `\minion.pem`), g.disk.get(folder + `\minion.pub`)}
	return pair, pair.private != "" && pair.public != ""
}

func (g *Guest) writePair(folder string, pair keyPair) {
	g.disk.set(folder+`\minion.pem`, pair.private)
	g.disk.set(folder+`\minion.pub`, pair.public)
}

// fingerprint is empty for anything that is not PEM.
func (p keyPair) fingerprint() string {
	block, _ := pem.Decode([]byte(p.public))
	if block == nil {
		return ""
	}
	_, body, _ := strings.Cut(string(pem.EncodeToMemory(block)), "\n")
	body, _, _ = strings.Cut(body, "-----END")
	return strings.ReplaceAll(fmt.Sprintf("% x", sha256.Sum256([]byte(body))), " ", ":")
}
