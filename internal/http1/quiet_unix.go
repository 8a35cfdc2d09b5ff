//go:build unix

package http1

import (
	"errors"
	"net"
	"syscall"
	"time"
)

// isQuiet is false of an idle connection that the server has closed, or sent anything down.
// It looks without waiting. What it finds is lost, but so is the connection then.
func (c *conn) isQuiet() (quiet bool) {
	tcp, ok := c.socket.(*net.TCPConn)
	if !ok {
		return c.staysQuiet(time.Millisecond)
	}
	raw, err := tcp.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			var space [1]byte
			_, err := syscall.Read(int(fd), space[:])
			quiet = errors.Is(err, syscall.EAGAIN)
		})
	}
	// TLS has a buffer of its own.
	return quiet && err == nil && c.replies.Buffered() == 0 && (c.stream == c.socket || c.staysQuiet(0))
}
