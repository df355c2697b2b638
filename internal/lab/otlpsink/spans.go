package otlpsink

import (
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	tracesvc "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
)

// Span is a received span. Its ids are in hex.
type Span struct {
	Trace, ID, Parent string
	Name              string
	Length            time.Duration
	// Attributes includes the resource's attributes. Numbers are given as text.
	Attributes map[string]string
}

// Spans are spans in the order of their arrival.
type Spans []Span

func spansOf(export *tracesvc.ExportTraceServiceRequest) (spans Spans) {
	for _, origin := range export.GetResourceSpans() {
		for _, scope := range origin.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				spans = append(spans, Span{
					Trace: hex.EncodeToString(span.GetTraceId()), ID: hex.EncodeToString(span.GetSpanId()), Parent: hex.EncodeToString(span.GetParentSpanId()),
					Name:       span.GetName(),
					Length:     time.Duration(span.GetEndTimeUnixNano() - span.GetStartTimeUnixNano()),
					Attributes: texts(slices.Concat(origin.GetResource().GetAttributes(), span.GetAttributes())),
				})
			}
		}
	}
	return spans
}

func texts(attributes []*commonpb.KeyValue) map[string]string {
	byKey := map[string]string{}
	for _, attribute := range attributes {
		byKey[attribute.GetKey()] = attribute.GetValue().GetStringValue()
		if number, ok := attribute.GetValue().GetValue().(*commonpb.AnyValue_IntValue); ok {
			byKey[attribute.GetKey()] = strconv.FormatInt(number.IntValue, 10)
		}
	}
	return byKey
}

// Where returns those that match.
func (s Spans) Where(matches func(Span) bool) Spans {
	return slices.DeleteFunc(slices.Clone(s), func(span Span) bool { return !matches(span) })
}

// Named returns those of that name.
func (s Spans) Named(name string) Spans {
	return s.Where(func(span Span) bool { return span.Name == name })
}

// Orphans returns those that name a parent which is not among s.
func (s Spans) Orphans() Spans {
	known := map[string]bool{}
	for _, span := range s {
		known[span.Trace+span.ID] = true
	}
	return s.Where(func(span Span) bool { return span.Parent != "" && !known[span.Trace+span.Parent] })
}

// Lineage names the spans from the root down to span.
func (s Spans) Lineage(span Span) []string {
	parents := s.Where(func(other Span) bool { return other.Trace == span.Trace && other.ID == span.Parent })
	if len(parents) == 0 {
		return []string{span.Name}
	}
	return append(s.Lineage(parents[0]), span.Name)
}

// Values lists the values that an attribute has, sorted, each once.
func (s Spans) Values(key string) (values []string) {
	for _, span := range s {
		if value, ok := span.Attributes[key]; ok {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}
