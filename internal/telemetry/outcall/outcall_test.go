package outcall_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"example.com/muster/internal/telemetry/outcall"
	"example.com/muster/machine"
)

// record returns the spans that work's calls become, and how many were observed.
func record(t *testing.T, work func(context.Context)) (spans []sdktrace.ReadOnlySpan, observed int) {
	t.Helper()
	ctx, log := outcall.Record(t.Context(), func(outcall.System, time.Duration, bool) { observed++ })
	work(ctx)
	recorder := tracetest.NewSpanRecorder()
	ctx, _ = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("").Start(t.Context(), "step")
	log.Emit(ctx)
	return recorder.Ended(), observed
}

func call(ctx context.Context, operation, peer string, err error) context.Context {
	ctx, noted := outcall.Start(ctx, outcall.Proxmox, operation, peer)
	noted.End(&err)
	return ctx
}

func TestWithNoLogACallCostsNothing(t *testing.T) {
	ctx := t.Context()
	if allocations := testing.AllocsPerRun(10, func() { call(ctx, "GET", "pve:8006", nil) }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestASharedAnswerIsTracedAndNotCountedAgain(t *testing.T) {
	spans, observed := record(t, func(ctx context.Context) {
		var err error
		outcall.Join(ctx, outcall.Vault, "read", "").End(&err)
	})
	if len(spans) != 1 || observed != 0 {
		t.Fatalf("%d spans, and %d calls observed", len(spans), observed)
	}
	if mark := spans[0].Attributes()[1]; mark.Key != "muster.shared" || !mark.Value.AsBool() {
		t.Errorf("the span has %v", spans[0].Attributes())
	}
}

func TestALongPollKeepsItsEndsAndCrowdsOutNothing(t *testing.T) {
	spans, observed := record(t, func(ctx context.Context) {
		for poll := range 3600 {
			call(ctx, "GET", strconv.Itoa(poll), nil)
			if poll == 1800 {
				call(ctx, "POST", "change", nil)
			}
		}
	})
	got := map[string]bool{}
	for _, span := range spans {
		got[span.Attributes()[1].Value.AsString()] = true
	}
	want := map[string]bool{}
	for peer := range strings.FieldsSeq("0 1 2 3 4 5 6 7 change 3598 3599") {
		want[peer] = true
	}
	if diff := cmp.Diff(want, got); diff != "" || observed != 3601 {
		t.Errorf("%d were observed, and kept (-want +got):\n%s", observed, diff)
	}
}

func TestNestedCallsAreBoundedAndFollowTheirParents(t *testing.T) {
	spans, _ := record(t, func(ctx context.Context) {
		for outer := range 100 {
			within := outcall.Carry(context.Background(), call(ctx, strconv.Itoa(outer), "", nil))
			for range 20 {
				call(within, "inner", "", nil)
			}
		}
	})
	if len(spans) != 400 {
		t.Fatalf("%d spans", len(spans))
	}
	sent := map[string]bool{}
	for _, span := range spans {
		if inner := span.Name() == "proxmox inner"; inner != sent[span.Parent().SpanID().String()] {
			t.Fatalf("%s is not under its parent, or is ahead of it", span.Name())
		}
		sent[span.SpanContext().SpanID().String()] = true
	}
}

func TestOnlyAnErrorsCodeIsKept(t *testing.T) {
	failure := machine.Fail(machine.VMLocked, "https://root:hush@pve/?ticket=hush")
	for _, test := range []struct {
		err  error
		want string
	}{
		{failure, "vm-locked"},
		{fmt.Errorf("hush: %w", failure.Retry()), "vm-locked"},
		{failure.Waiting("hush"), ""},
		{fmt.Errorf("hush: %w", context.Canceled), "cancelled"},
		{fmt.Errorf("hush: %w", context.DeadlineExceeded), "timed-out"},
		{errors.New("hush"), "error"},
	} {
		spans, _ := record(t, func(ctx context.Context) { call(ctx, "GET", "pve:8006", test.err) })
		whole := fmt.Sprintf("%+v", tracetest.SpanStubFromReadOnlySpan(spans[0]))
		if got := spans[0].Status().Description; got != test.want || strings.Contains(whole, "hush") {
			t.Errorf("%v: got %q, want %q, in %s", test.err, got, test.want, whole)
		}
	}
}
