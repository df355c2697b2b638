package telemetry

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
)

// settings says which exporters are wanted. The SDK reads their details from the
// environment itself, but passes over a bad value, and prints it even if it is a
// secret. So each is checked here first.
type settings struct {
	traces, metrics *collector
	// prometheus is the endpoint's host and port, or "".
	prometheus string
}

func (s settings) off() bool { return s == settings{} }

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func readSettings() (s settings, err error) {
	if err := oneOf("OTEL_SDK_DISABLED", strings.ToLower, "true", "false"); err != nil || strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true") {
		return s, err
	}
	traces, tracesErr := exporters("TRACES", "otlp")
	metrics, metricsErr := exporters("METRICS", "otlp", "prometheus")
	problems := []error{tracesErr, metricsErr}
	if slices.Contains(traces, "otlp") {
		s.traces, err = readCollector("TRACES")
		problems = append(problems, err, checkSampler(),
			positive("OTEL_BSP_SCHEDULE_DELAY", "OTEL_BSP_EXPORT_TIMEOUT", "OTEL_BSP_MAX_QUEUE_SIZE", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE"))
	}
	if slices.Contains(metrics, "otlp") {
		s.metrics, err = readCollector("METRICS")
		problems = append(problems, err, positive("OTEL_METRIC_EXPORT_INTERVAL", "OTEL_METRIC_EXPORT_TIMEOUT"),
			oneOf("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", strings.ToLower, "cumulative", "delta", "lowmemory"))
	}
	if slices.Contains(metrics, "prometheus") {
		s.prometheus, err = prometheusAddress()
		problems = append(problems, err)
	}
	if !s.off() {
		_, err = pairs("OTEL_RESOURCE_ATTRIBUTES")
		problems = append(problems, err)
	}
	// The first is enough, and a variable that both signals share is named once.
	return s, cmp.Or(problems...)
}

// exporters returns the exporters that are chosen for a signal. Unlike the standard, it
// defaults to otlp only if an endpoint is set.
func exporters(signal string, known ...string) ([]string, error) {
	name := "OTEL_" + signal + "_EXPORTER"
	if getenv(name) == "" {
		if getenv(otlpPrefix+"ENDPOINT")+getenv(otlpPrefix+signal+"_ENDPOINT") == "" {
			return nil, nil
		}
		return []string{"otlp"}, nil
	}
	chosen := strings.Split(strings.ToLower(strings.ReplaceAll(getenv(name), " ", "")), ",")
	if slices.Equal(chosen, []string{"none"}) {
		return nil, nil
	}
	for _, exporter := range chosen {
		if !slices.Contains(known, exporter) {
			return nil, fmt.Errorf("%s must be %s, or else none, not %.60q", name, strings.Join(known, " or "), getenv(name))
		}
	}
	return chosen, nil
}

func prometheusAddress() (string, error) {
	port := cmp.Or(getenv("OTEL_EXPORTER_PROMETHEUS_PORT"), "9464")
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", fmt.Errorf("OTEL_EXPORTER_PROMETHEUS_PORT must be from 1 to 65535, not %.60q", port)
	}
	return net.JoinHostPort(strings.Trim(cmp.Or(getenv("OTEL_EXPORTER_PROMETHEUS_HOST"), "localhost"), "[]"), port), nil
}

func checkSampler() error {
	const name = "OTEL_TRACES_SAMPLER"
	if _, set := os.LookupEnv(name); set && getenv(name) == "" {
		return errors.New(name + " is empty: give it a sampler, or unset it")
	}
	err := oneOf(name, strings.ToLower, "always_on", "always_off", "traceidratio",
		"parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio")
	argument, set := os.LookupEnv(name + "_ARG")
	if err != nil || !set || !strings.HasSuffix(strings.ToLower(getenv(name)), "ratio") {
		return err
	}
	if ratio, err := strconv.ParseFloat(strings.TrimSpace(argument), 64); err == nil && ratio >= 0 && ratio <= 1 {
		return nil
	}
	return fmt.Errorf("%s_ARG must be a number from 0 to 1, not %.60q", name, argument)
}

// oneOf accepts a variable that is unset, or one of words once it is normalized.
func oneOf(name string, normalize func(string) string, words ...string) error {
	if value := getenv(name); value != "" && !slices.Contains(words, normalize(value)) {
		return fmt.Errorf("%s must be one of %s, not %.60q", name, strings.Join(words, ", "), value)
	}
	return nil
}

func positive(names ...string) error {
	for _, name := range names {
		value := os.Getenv(name)
		if number, err := strconv.ParseInt(value, 10, 32); value != "" && (err != nil || number <= 0) {
			return fmt.Errorf("%s must be a whole number above 0 (times are in milliseconds), not %.60q", name, value)
		}
	}
	return nil
}
