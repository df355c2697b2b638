package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	uiapi "github.com/temporalio/ui-server/v2/server/api"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/csrf"
	"github.com/temporalio/ui-server/v2/server/route"
	uiassets "github.com/temporalio/ui-server/v2/ui"
	"go.temporal.io/api/workflowservice/v1"
)

// UI is a running Temporal Web UI.
type UI struct {
	url    string
	server *http.Server
	served chan struct{}
}

// ServeUI serves the Temporal Web UI on listen, or on a free loopback port if
// that is empty. It works in an owner or a joiner, and outlasts a takeover.
func (t *Temporal) ServeUI(listen string) (*UI, error) {
	if listen == "" {
		listen = address(0)
	}
	host, _, err := net.SplitHostPort(listen)
	if err != nil {
		return nil, fmt.Errorf("the UI's address must be HOST:PORT, such as 127.0.0.1:8233: %w", err)
	}
	if host == "" {
		// Every interface has to be asked for by name.
		host = loopback
		listen = loopback + listen
	}
	router, err := t.uiRouter()
	if err != nil {
		return nil, fmt.Errorf("set up the UI: %w", err)
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return nil, fmt.Errorf("serve the UI: %w", err)
	}
	bound := *listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		bound.IP = net.ParseIP(loopback)
	}
	guard := newUIGuard(host, bound.Port, router)
	link := url.URL{Scheme: "http", Host: bound.String(), Path: "/", RawQuery: tokenParameter + "=" + guard.token}
	ui := &UI{url: link.String(), served: make(chan struct{}), server: &http.Server{
		Handler:           guard,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(t.log.Handler(), slog.LevelWarn),
	}}
	go func() {
		defer close(ui.served)
		if err := ui.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			t.log.Error("the UI stopped", "error", err)
		}
	}()
	return ui, nil
}

// URL includes the token, which gives full control of the server.
func (ui *UI) URL() string { return ui.url }

// Close stops serving and drops open connections.
func (ui *UI) Close() error {
	err := ui.server.Close()
	<-ui.served
	return err
}

// uiRouter mounts ui-server's handlers. Its own server has no place for a
// guard, dials one fixed address, and exits the process if it cannot listen.
func (t *Temporal) uiRouter() (http.Handler, error) {
	config, err := uiconfig.NewConfigProviderWithRefresh(&uiconfig.Config{
		EnableUI:             true,
		DefaultNamespace:     Namespace,
		DisableNewsFetch:     true,
		NotifyOnNewVersion:   false,
		BatchActionsDisabled: true, // they need the system worker
	})
	if err != nil {
		return nil, err
	}
	assets, err := uiassets.Assets()
	if err != nil {
		return nil, err
	}
	if assets, err = fs.Sub(assets, "local"); err != nil {
		return nil, err
	}

	const secureCookies = false // plain HTTP
	csrfConfig := csrf.MiddlewareConfig(config, secureCookies)
	csrfConfig.Skipper = nil // it would exempt any request with an Authorization header

	e := echo.New()
	e.Logger.SetOutput(t.logFile)
	e.Use(middleware.Recover(), middleware.Secure(), csrf.EnsureTokenCookie(secureCookies), middleware.CSRFWithConfig(csrfConfig))

	api := e.Group("/api/v1")
	api.GET("/settings", uiapi.GetSettings(config))
	api.GET("/releases", uiapi.GetLatestReleases(config, uiapi.NewReleaseChecker()))
	api.GET("/ui-extensions", uiapi.GetUIExtensions(config, uiapi.TemporalAccessCheck(t.conn, nil)))
	api.GET(uiapi.WorkflowRawHistoryUrl, uiapi.WorkflowRawHistoryHandler(workflowservice.NewWorkflowServiceClient(t.conn)))
	api.Any("/*", uiapi.TemporalAPIHandler(config, nil, t.conn))
	route.SetRenderRoute(e, "/")
	return e, route.SetUIRoutes(e, "", assets, config)
}
