// Package redact keeps secrets out of text that Muster shows or stores: one that was
// given in the wrong place, and a private setting that a guest prints.
//
// Redactor blanks private settings in a guest's output. Path and Quoted hide a secret that
// was typed in place of a path or another value.
package redact

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"example.com/muster/internal/saltyaml"
)

// notAPath stands in a message for a path that may be a secret.
const notAPath = "(not shown, as it may be a key or a password in place of a file's path)"

// longestName is the longest missing part of a path that is still taken for a typing
// error.
const longestName = 128

var (
	encodedRun = regexp.MustCompile(`[A-Za-z0-9+=]{20,}`)
	uuid       = regexp.MustCompile(`^[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)
	// quotedValue is what %q writes.
	quotedValue = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	login       = regexp.MustCompile(`^[^\s@]+:[^\s]+@`)
)

// Path returns a path for a message about a file that cannot be read, or a note in
// its place if it looks like the content that the file was to have.
func Path(path string) string {
	missing := missingPart(path)
	if len(missing) > longestName || strings.ContainsFunc(missing, unicode.IsControl) || uuid.MatchString(missing) || looksEncoded(missing) {
		return notAPath
	}
	return path
}

// CredentialPath is Path for a file that holds a key or a token, where the user may have
// typed a password instead. It shows a missing file only if the given path begins with a
// folder that exists.
func CredentialPath(given, path string) string {
	if missing := missingPart(path); missing != "" && len(missing) >= len(strings.TrimLeft(filepath.Clean(given), "/")) {
		return notAPath
	}
	return Path(path)
}

// missingPart is what follows the longest beginning of path that exists.
func missingPart(path string) string {
	path = filepath.Clean(path)
	found := path
	for ; found != "/" && found != "."; found = filepath.Dir(found) {
		if _, err := os.Lstat(found); err == nil {
			break
		}
	}
	if found == "." {
		return path
	}
	return strings.TrimLeft(path[len(found):], "/")
}

// looksEncoded reports whether text has a part of a PEM block, or of a random token.
func looksEncoded(text string) bool {
	if saltyaml.HasPEM(text) || saltyaml.HasCredential(text) {
		return true
	}
	return slices.ContainsFunc(encodedRun.FindAllString(text, -1), func(run string) bool {
		return strings.ContainsFunc(run, unicode.IsUpper) && strings.ContainsFunc(run, unicode.IsLower) &&
			strings.ContainsAny(run, "0123456789+=")
	})
}

// PathError returns err with Path applied to the file that it names, if it names one.
func PathError(err error) error {
	failed, ok := errors.AsType[*fs.PathError](err)
	if !ok || Path(failed.Path) == failed.Path {
		return err
	}
	return errors.New(strings.ReplaceAll(err.Error(), failed.Path, notAPath))
}

// Quoted blanks each quoted value of a message that looks like a key, a token, or an
// address with a login in it.
func Quoted(message string) string {
	return quotedValue.ReplaceAllStringFunc(message, func(quoted string) string {
		if looksEncoded(quoted) || login.MatchString(quoted) {
			return `"********"`
		}
		return quoted
	})
}
