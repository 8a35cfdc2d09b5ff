//go:build integration

package redis

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/masu/masu/internal/testservers"
)

func TestAServerThatCouldForgetIsRefused(t *testing.T) {
	for _, c := range []struct{ setting, value, override string }{
		{"maxmemory-policy", "allkeys-lru", "accept_loss=eviction"},
		{"appendonly", "no", "accept_loss=no_persistence"},
	} {
		server := testservers.StartRedis(t, "--"+c.setting, c.value, "--rename-command", "CONFIG", "")
		_, err := Open(t.Context(), server.URL())
		mentions(t, err, c.setting+" is "+c.value, c.override)
		serve(t, open(t, server.URL()+"?"+c.override)).admits("u", 11, 10)
	}
	open(t, testservers.StartRedis(t, "--maxmemory-policy", "volatile-lru", "--maxmemory", "100mb").URL())
}

func TestEveryShardIsChecked(t *testing.T) {
	cluster := testservers.StartRedisCluster(t)
	cluster.Primaries[2].Do(t, "CONFIG", "SET", "maxmemory-policy", "allkeys-random")
	_, err := Open(t.Context(), cluster.URL())
	mentions(t, err, "maxmemory-policy is allkeys-random")
}

func TestAFailureToOpenNamesItsCauseAndNoPassword(t *testing.T) {
	group := testservers.StartRedisSentinel(t)
	for url, cause := range map[string]string{
		"redis://:hunter2@" + group.Primary.Addr:                      "WRONGPASS",
		"redis://" + group.Primary.Addr:                               "NOAUTH",
		"redis://:hunter2@127.0.0.1:" + testservers.RedisFreePort(t):  "refused",
		group.Primary.URL() + "?addr=" + group.Replica.Addr:           "no cluster",
		group.Replica.URL():                                           "is a replica",
		group.Sentinel.URL():                                          "master_set",
		strings.Replace(group.URL(), "set=main", "set=other", 1):      "No such master",
		group.Sentinel.URL() + "?master_set=main&sentinel_password=x": "WRONGPASS",
	} {
		_, err := Open(t.Context(), url)
		mentions(t, err, cause)
	}
}

func TestDatabasesAndUsersKeepStoresApart(t *testing.T) {
	server := testservers.StartRedis(t)
	server.Do(t, "ACL", "SETUSER", "app", "on", ">p/a?s#s%", "~masu:*", "+@all", "-@dangerous", "+info")
	serve(t, open(t, server.URL())).admits("u", 11, 10)
	serve(t, open(t, "valkey://app:p%2Fa%3Fs%23s%25@"+server.Addr+"/3")).admits("u", 11, 10)
}

func TestAnACLUserBehindSentinelAlsoNeedsRole(t *testing.T) {
	group := testservers.StartRedisSentinel(t)
	group.Primary.Do(t, "ACL", "SETUSER", "app", "on", ">secret", "~masu:*", "+@all", "-@dangerous", "+info")
	address, err := url.Parse(group.URL())
	check(t, err)
	address.User = url.UserPassword("app", "secret")
	_, err = Open(t.Context(), address.String())
	mentions(t, err, "role")
	group.Primary.Do(t, "ACL", "SETUSER", "app", "+role")
	serve(t, open(t, address.String())).admits("u", 11, 10)
}

func TestTLSWithAClientCertificate(t *testing.T) {
	cert, key := selfSigned(t)
	port := testservers.RedisFreePort(t)
	testservers.StartRedis(t, "--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert)
	url := "rediss://:" + testservers.RedisPassword + "@127.0.0.1:" + port + "?cert=" + cert + "&key=" + key
	_, err := Open(t.Context(), url)
	mentions(t, err, "unknown authority")
	serve(t, open(t, url+"&ca="+cert)).admits("u", 11, 10)
}

func selfSigned(t *testing.T) (certFile, keyFile string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = "masu test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	check(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	check(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return certFile, keyFile
}
