package telemetry

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"strings"

	"golang.org/x/net/http/httpguts"

	"example.com/muster/internal/redact"
)

const otlpPrefix = "OTEL_EXPORTER_OTLP_"

// collector is where one signal goes by OTLP.
type collector struct {
	signal string
	grpc   bool
	// host is "" for the standard's default, which is localhost without TLS.
	host string
	// secrets are the values of its headers.
	secrets []string
}

func readCollector(signal string) (*collector, error) {
	c := &collector{signal: strings.ToLower(signal)}
	var protocol string
	// The SDK reads both forms of each variable, and the signal's own wins.
	for _, prefix := range []string{otlpPrefix, otlpPrefix + signal + "_"} {
		host, endpointErr := endpointHost(prefix + "ENDPOINT")
		secrets, headersErr := headerValues(prefix + "HEADERS")
		err := cmp.Or(endpointErr, headersErr, positive(prefix+"TIMEOUT"), checkCertificates(prefix),
			oneOf(prefix+"COMPRESSION", strings.TrimSpace, "gzip", "none"),
			oneOf(prefix+"INSECURE", strings.ToLower, "true", "false"))
		if err != nil {
			return nil, err
		}
		c.host = cmp.Or(host, c.host)
		c.secrets = append(c.secrets, secrets...)
		if getenv(prefix+"PROTOCOL") != "" {
			protocol = prefix + "PROTOCOL"
		}
	}
	c.grpc = strings.EqualFold(getenv(protocol), "grpc")
	return c, oneOf(protocol, strings.ToLower, "grpc", "http/protobuf")
}

// endpointHost returns the host and port of the URL in the variable name. Its errors
// never quote the URL, which might hold a password.
func endpointHost(name string) (string, error) {
	if getenv(name) == "" {
		return "", nil
	}
	address, err := url.Parse(getenv(name))
	switch {
	case err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https":
		return "", fmt.Errorf("%s must be an http or https URL, also for grpc, such as http://collector:4318", name)
	case address.User != nil || address.RawQuery != "":
		return "", fmt.Errorf("%s holds a login or a query, which would not be sent: use %sHEADERS", name, otlpPrefix)
	}
	return address.Host, nil
}

func headerValues(name string) (values []string, err error) {
	headers, err := pairs(name)
	for i, header := range headers {
		if !httpguts.ValidHeaderFieldName(header.key) || !httpguts.ValidHeaderFieldValue(header.value) {
			return nil, fmt.Errorf("entry %d of %s has a character that an HTTP header cannot", i+1, name)
		}
		values = append(values, header.value)
	}
	return values, err
}

type pair struct{ key, value string }

// pairs reads key=value,key=value. Its errors quote nothing.
func pairs(name string) (all []pair, err error) {
	if getenv(name) == "" {
		return nil, nil
	}
	for i, entry := range strings.Split(getenv(name), ",") {
		key, encoded, found := strings.Cut(entry, "=")
		value, err := url.PathUnescape(encoded)
		key = strings.TrimSpace(key)
		if !found || key == "" || err != nil {
			return nil, fmt.Errorf("entry %d of %s is not key=value, with the value percent-encoded", i+1, name)
		}
		all = append(all, pair{key, strings.TrimSpace(value)})
	}
	return all, nil
}

func checkCertificates(prefix string) error {
	if path := getenv(prefix + "CERTIFICATE"); path != "" {
		text, err := os.ReadFile(path)
		if err != nil {
			return fmt.Errorf("%sCERTIFICATE cannot be read: %w", prefix, redact.PathError(err))
		}
		if !x509.NewCertPool().AppendCertsFromPEM(text) {
			return fmt.Errorf("%sCERTIFICATE names %s, which holds no PEM certificate", prefix, path)
		}
	}
	certificate := getenv(prefix + "CLIENT_CERTIFICATE")
	key := getenv(prefix + "CLIENT_KEY")
	if certificate+key == "" {
		return nil
	}
	if _, err := tls.LoadX509KeyPair(certificate, key); err != nil {
		// The error would quote a key that was given in place of its path.
		return fmt.Errorf("%[1]sCLIENT_CERTIFICATE and %[1]sCLIENT_KEY must name readable PEM files, of a certificate and its key", prefix)
	}
	return nil
}
