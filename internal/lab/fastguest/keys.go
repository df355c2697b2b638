package fastguest

import "example.com/muster/internal/lab/minionkey"

// PrivateKeys returns, in PEM, every private key ever made in this guest, its
// template or another of its clones.
func (g *Guest) PrivateKeys() []string {
	return g.keys.PrivateKeys()
}

func (g *Guest) pairIn(folder string) (minionkey.Pair, bool) {
	pair := minionkey.Pair{Private: g.disk.get(folder + `\minion.pem`), Public: g.disk.get(folder + `\minion.pub`)}
	return pair, pair.Private != "" && pair.Public != ""
}

func (g *Guest) writePair(folder string, pair minionkey.Pair) {
	g.disk.set(folder+`\minion.pem`, pair.Private)
	g.disk.set(folder+`\minion.pub`, pair.Public)
}
