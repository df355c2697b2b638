// Package server puts the chatops program together: the gateway, its adapters for Slack and
// for HTTP, the secrets that they need, and the HTTP server. Start with New and Server.Serve.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/muster/internal/chat"
	"example.com/muster/internal/chat/gateway"
	"example.com/muster/internal/chat/httpapi"
	"example.com/muster/internal/chat/slackbot"
	"example.com/muster/internal/cloudconfig"
	"example.com/muster/machine"
)

// shutdownTimeout lets a command that has arrived be acknowledged.
const shutdownTimeout = 3 * time.Second

// Server is the gateway with its adapters.
type Server struct {
	listen  string
	gateway *gateway.Gateway
	keys    *keyring
	// socket is nil without Socket Mode.
	socket *slackbot.Bot
	mux    *http.ServeMux
	log    *slog.Logger
}

// New reads the secrets and wires the adapters that settings asks for. It fails for a secret
// that waiting would not bring. The caller must call Close.
func New(ctx context.Context, folder *cloudconfig.ChatFolder, settings cloudconfig.Chat, dial gateway.Dialer, log *slog.Logger) (*Server, error) {
	keys := newKeyring(folder, settings.Slack, log)
	if err := keys.open(ctx); err != nil {
		keys.close()
		return nil, err
	}
	platforms := map[machine.Origin]chat.Platform{}
	s := &Server{
		listen: settings.Listen, keys: keys, mux: http.NewServeMux(), log: log,
		gateway: gateway.New(gateway.Options{Settings: folder.Load, Dial: dial, Platforms: platforms, Log: log}),
	}
	if slack := settings.Slack; !slack.BotToken.IsZero() {
		bot := slackbot.New(slackbot.Options{
			APIURL: slack.APIURL, Log: log,
			BotToken: keys.secret(slack.BotToken), AppToken: keys.secret(slack.AppToken), SigningSecret: keys.secret(slack.SigningSecret),
		})
		platforms[machine.SlackOrigin] = bot
		if !slack.AppToken.IsZero() {
			s.socket = bot
		}
		if !slack.SigningSecret.IsZero() {
			bot.Mount(s.mux, s.gateway)
		}
	}
	if len(settings.Rules) == 0 {
		log.Warn("muster: chat: access has no rule, so every command but help is refused")
	}
	httpapi.API{Gateway: s.gateway, Bots: keys.bots}.Mount(s.mux)
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	s.mux.HandleFunc("GET /readyz", s.serveReadiness)
	return s, nil
}

// Close logs out of the secret stores.
func (s *Server) Close() { s.keys.close() }

func (s *Server) serveReadiness(w http.ResponseWriter, r *http.Request) {
	err := errors.Join(s.keys.ready(), s.gateway.Ready(r.Context()))
	if s.socket != nil {
		err = errors.Join(err, s.socket.Listening())
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// Serve takes commands until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	listener, err := net.Listen("tcp", s.listen)
	if err != nil {
		return fmt.Errorf("muster.chat.listen: %w", err)
	}
	s.log.Info("listening", "address", listener.Addr().String())
	server := &http.Server{
		Handler: s.mux, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn), MaxHeaderBytes: 32 << 10,
		// A request to the API may wait for a minute.
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 90 * time.Second, WriteTimeout: 90 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	group, ctx := errgroup.WithContext(ctx)
	// The gateway stops last, since commands need Temporal until they are acknowledged.
	working, stopWorking := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error { return s.gateway.Run(working) })
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		defer stopWorking()
		s.keys.keepFresh(ctx)
		limited, cancel := context.WithTimeout(working, shutdownTimeout)
		defer cancel()
		_ = server.Shutdown(limited) // a bot that is still long-polling asks again
		return server.Close()
	})
	if s.socket != nil {
		group.Go(func() error {
			s.socket.Listen(ctx, s.gateway)
			return nil
		})
	}
	return group.Wait()
}
