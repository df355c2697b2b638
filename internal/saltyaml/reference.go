package saltyaml

import (
	"errors"
	"path/filepath"
	"strings"
)

const (
	sdbScheme  = "sdb://"
	fileScheme = "secret-file:"
)

// Reference says where a value is kept: under Key in an sdb Profile, or in File.
type Reference struct {
	Profile, Key string
	File         string
}

// IsReference reports whether text stands for a value that is kept elsewhere.
func IsReference(text string) bool {
	return strings.HasPrefix(text, sdbScheme) || strings.HasPrefix(text, fileScheme)
}

// ParseReference parses text for which IsReference is true. Its error is worded to
// follow the name of a setting.
func ParseReference(text string) (Reference, error) {
	if path, isFile := strings.CutPrefix(text, fileScheme); isFile {
		path = strings.TrimSpace(path)
		if !filepath.IsAbs(path) {
			return Reference{}, errors.New("must give an absolute path, as secret-file:/run/secrets/NAME")
		}
		return Reference{File: filepath.Clean(path)}, nil
	}
	profile, key, _ := strings.Cut(strings.TrimPrefix(text, sdbScheme), "/")
	if profile == "" || strings.Trim(key, "/?") == "" {
		return Reference{}, errors.New("is an sdb:// address that is not of the form sdb://PROFILE/KEY")
	}
	return Reference{Profile: profile, Key: key}, nil
}

// Name is the last part of the reference: a field, a variable or a file's name.
func (r Reference) Name() string {
	whole := r.Key + r.File
	return whole[strings.LastIndexAny(whole, "/?:")+1:]
}

// VaultField splits Key as Salt does: at "?" if there is one, else at the last "/".
func (r Reference) VaultField() (path, field string, err error) {
	path, field, found := strings.Cut(strings.Trim(r.Key, "/"), "?")
	if i := strings.LastIndex(path, "/"); !found && i >= 0 {
		field = path[i+1:]
		path = path[:i]
	}
	path = strings.TrimRight(path, "/")
	if path == "" || field == "" || strings.Contains("/"+path+"/", "/../") {
		return "", "", errors.New("is an sdb:// address that is neither sdb://PROFILE/MOUNT/PATH/KEY nor sdb://PROFILE/MOUNT/PATH?KEY")
	}
	return path, field, nil
}
