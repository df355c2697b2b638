package winrmsim

import (
	"bytes"
	"crypto/hmac"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// The MIME framing of sealed messages, after MS-WSMV 2.2.9.1.
const (
	sealedProtocol = "application/HTTP-SPNEGO-session-encrypted"
	sealedType     = `multipart/encrypted;protocol="` + sealedProtocol + `";boundary="Encrypted Boundary"`

	frameStart = "--Encrypted Boundary\r\n\tContent-Type: " + sealedProtocol + "\r\n" +
		"\tOriginalContent: type=application/soap+xml;charset=UTF-8;Length="
	// frameMiddle ends with the size of the signature.
	frameMiddle   = "\r\n--Encrypted Boundary\r\n\tContent-Type: application/octet-stream\r\n\x10\x00\x00\x00"
	frameEnd      = "--Encrypted Boundary--\r\n"
	signatureSize = 16
)

// sealer protects the messages of one connection.
type sealer struct{ in, out *direction }

func (s *sealer) seal(plain []byte) []byte {
	sealed := s.out.crypt(plain)
	return slices.Concat([]byte(frameStart+strconv.Itoa(len(plain))+frameMiddle), s.out.sign(plain), sealed, []byte(frameEnd))
}

func (s *sealer) unseal(body []byte) ([]byte, error) {
	body, started := bytes.CutPrefix(body, []byte(frameStart))
	body, ended := bytes.CutSuffix(body, []byte(frameEnd))
	declared, payload, split := bytes.Cut(body, []byte(frameMiddle))
	if !started || !ended || !split || len(payload) < signatureSize {
		return nil, errors.New("a sealed message with broken framing")
	}
	signature := payload[:signatureSize]
	sealed := payload[signatureSize:]
	if string(declared) != strconv.Itoa(len(sealed)) {
		return nil, fmt.Errorf("a sealed message of %d bytes that declares %.20q", len(sealed), declared)
	}
	plain := s.in.crypt(sealed)
	if !hmac.Equal(signature, s.in.sign(plain)) {
		return nil, errors.New("a sealed message with a wrong signature or sequence number")
	}
	return plain, nil
}
