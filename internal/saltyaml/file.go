package saltyaml

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// MaxFileSize bounds one file, in bytes.
const MaxFileSize = 16 << 20

// ReadFile parses the file at path. Every error is an *Error.
func ReadFile(path string) (*Node, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// ReadText returns a file as UTF-8 with LF line ends, however it was saved.
func ReadText(path string) (string, error) {
	data, err := readBounded(path)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	if err != nil {
		return "", errorAt(Position{File: path}, "the file cannot be read: %v", err)
	}
	return decode(path, data)
}

func readBounded(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() { // opening a pipe would block
		return nil, errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if len(data) > MaxFileSize {
		return nil, errors.New("it is larger than the limit of 16 MiB")
	}
	return data, err
}

func decode(path string, data []byte) (string, error) {
	if order, ok := utf16Order(data); ok {
		decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
		if err != nil || len(data)%2 != 0 {
			return "", errorAt(Position{File: path}, "the file is damaged UTF-16; save it as UTF-8")
		}
		data = decoded
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	// Joining files with cat leaves a byte order mark at the start of a line.
	text = strings.ReplaceAll(strings.TrimLeft(text, "\ufeff"), "\n\ufeff", "\n")
	text = strings.TrimSuffix(text, "\x1a") // the DOS end-of-file mark

	at := Position{File: path}
	for line := range strings.Lines(text) {
		at.Line++
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return "", errorAt(at, "this line is neither UTF-8 nor UTF-16; save the file as UTF-8")
		}
	}
	return text, nil
}

// utf16Order detects UTF-16 and its byte order, from a byte order mark or from a first
// character that is ASCII.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case len(data) < 2:
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), data[0] == 0 && data[1] != 0:
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, false
}
