package wineguest

import "strings"

// PrivateKeys returns the text of every .pem file on the disk that holds one.
func (g *Guest) PrivateKeys() []string {
	var keys []string
	for _, path := range g.Files() {
		if !strings.Contains(strings.ToLower(path), ".pem") {
			continue
		}
		if text, err := g.ReadFile(path); err == nil && strings.Contains(string(text), "PRIVATE KEY-----") {
			keys = append(keys, string(text))
		}
	}
	return keys
}
