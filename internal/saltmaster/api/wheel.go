package api

import (
	"context"
	"encoding/json"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/saltmaster"
)

// The wheel functions that the client calls.
const (
	keyPrint  = "key.print"
	keyAccept = "key.accept_dict"
	keyDelete = "key.delete_dict"
	keyMaster = "key.master_key_str"
	keyList   = "key.list_all"
)

// Accept shares no call with others, as Salt gives up a list at its first failure.
func (r *route) Accept(ctx context.Context, id, _ string) error {
	return r.change(ctx, keyAccept, saltmaster.Entries{saltmaster.Pending: {id}})
}

func (r *route) Delete(ctx context.Context, id, _ string, buckets []saltmaster.Bucket) error {
	match := saltmaster.Entries{}
	for _, bucket := range buckets {
		match[bucket] = []string{id}
	}
	return r.change(ctx, keyDelete, match)
}

// read calls a wheel function that changes nothing.
func (r *route) read(ctx context.Context, function string, match, result any) error {
	return r.wheel(ctx, command{Client: "wheel", Function: function, Match: match}, nil, result)
}

// change calls a *_dict function, which takes ids literally. Its reply does not
// tell what happened, so the caller must read again.
func (r *route) change(ctx context.Context, function string, match saltmaster.Entries) error {
	return r.wheel(ctx, command{Client: "wheel", Function: function, Match: match}, attempt.Check, &struct{}{})
}

func (r *route) wheel(ctx context.Context, cmd command, guard func(context.Context) error, result any) error {
	select {
	case r.wheelLock <- struct{}{}:
		defer func() { <-r.wheelLock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var event struct {
		Data struct {
			Return  json.RawMessage `json:"return"`
			Success bool            `json:"success"`
		} `json:"data"`
	}
	if err := r.call(ctx, cmd, guard, &event); err != nil {
		return err
	}
	// 3008 reports some failures as a success that returns a string.
	if !event.Data.Success || !isObject(event.Data.Return) {
		return saltmaster.FunctionFailed(r, cmd.Function, cause(event.Data.Return))
	}
	if json.Unmarshal(event.Data.Return, result) != nil {
		return r.notSaltAPI("answered %s with a result of an unknown shape", cmd.Function)
	}
	return nil
}

// cause returns the most informative line of what a failed function returned.
func cause(returned json.RawMessage) string {
	var text string
	_ = json.Unmarshal(returned, &text) // anything else gives no reason
	return saltmaster.Cause(text)
}
