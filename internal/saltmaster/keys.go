// Package saltmaster manages keys, jobs and events on a Salt master, over any of
// the routes in the packages below it.
//
// Start with Client, which holds the logic and batches its callers' requests. Route is
// what the packages api and local implement.
package saltmaster

import (
	"slices"

	"example.com/muster/internal/saltkey"
)

// Bucket is one of the master's key folders, under Salt's own name for it.
type Bucket string

// The buckets that a minion's key can be in.
const (
	Accepted Bucket = "minions"
	Pending  Bucket = "minions_pre"
	Rejected Bucket = "minions_rejected"
	Denied   Bucket = "minions_denied"
)

// Buckets lists every bucket, the one that matters most first.
func Buckets() []Bucket { return []Bucket{Accepted, Pending, Rejected, Denied} }

// Word is the bucket as people say it.
func (b Bucket) Word() string {
	return map[Bucket]string{Accepted: "accepted", Pending: "pending", Rejected: "rejected", Denied: "denied"}[b]
}

// Keys is what a master holds under one minion id: a saltkey fingerprint for
// each bucket that has an entry.
type Keys map[Bucket]string

// Unparsable stands in for the fingerprint of an entry that is no key.
const Unparsable = "(not a valid key)"

// Fingerprint returns that of an entry's text, or Unparsable.
func Fingerprint(text string) string {
	fingerprint, err := saltkey.Fingerprint(text)
	if err != nil {
		return Unparsable
	}
	return fingerprint
}

// Holding lists the buckets that hold the key with that fingerprint.
func (k Keys) Holding(fingerprint string) []Bucket {
	return slices.DeleteFunc(Buckets(), func(bucket Bucket) bool {
		held, ok := k[bucket]
		return !ok || held != fingerprint
	})
}
