package carry

import (
	"bufio"
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/vhost"
)

// uncoded is the fields that stay on their node. Any other that is added to one of these
// types, in whatever package, fails the test until it has a form or is listed here.
var uncoded = strings.Fields(`
	Session.Live Subscription.Selector MQTTClient.Yield MQTTClient.ExactlyOnce Condition.IfExpired Condition.Abandoned
	Publication.Unroutable Publication.Duplicate Publication.Refused Publication.Blocked
	Description.Blocked Description.Unsent Description.Publishers Description.Consumers Description.Unconfirmed
	Description.Taken Description.ClientCounts
	ClientCounts.ChannelsOpened ClientCounts.ChannelsClosed ClientCounts.ConnectionsOpened ClientCounts.ConnectionsClosed`)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// filler gives every field a value of its own.
type filler struct {
	n       int
	samples map[reflect.Type]any
}

func newFiller(bodyBytes int) *filler {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate := must(x509.ParseCertificate(must(x509.CreateCertificate(nil, template, template, key.Public(), key))))
	chain := []*x509.Certificate{certificate}
	f := &filler{samples: map[reflect.Type]any{reflect.TypeFor[net.Addr](): net.TCPAddrFromAddrPort(netip.MustParseAddrPort("[::1]:5672"))}}
	for _, sample := range []any{
		must(message.New(message.Envelope{Exchange: "x", RoutingKey: "k"}, nil, make([]byte, bodyBytes))),
		field.Table{{Name: "a", Value: field.Int(1)}}, netip.MustParseAddr("192.0.2.1"), time.UnixMicro(1 << 50), certificate,
		&auth.User{Name: "u", Tags: []string{"t"}, Token: &auth.Token{Scopes: []auth.Scope{{Right: auth.Read, VHost: "*", Name: "q*"}}}},
		&tls.ConnectionState{Version: 3, CipherSuite: 4, HandshakeComplete: true, PeerCertificates: chain, VerifiedChains: [][]*x509.Certificate{chain}},
	} {
		f.samples[reflect.TypeOf(sample)] = sample
	}
	return f
}

func (f *filler) fill(v reflect.Value) {
	f.n++
	switch sample, special := f.samples[v.Type()]; {
	case special:
		v.Set(reflect.ValueOf(sample))
	case v.CanInt():
		v.SetInt(int64(f.n))
	case v.CanUint():
		v.SetUint(uint64(1 + f.n%255))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString(fmt.Sprint("text ", f.n))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		f.fill(v.Elem())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		f.fill(v.Index(0))
		f.fill(v.Index(1))
	default:
		for field, value := range v.Fields() {
			if field.IsExported() && !slices.Contains(uncoded, v.Type().Name()+"."+field.Name) {
				f.fill(value)
			}
		}
	}
}

func filled[T any](bodyBytes int) *T {
	v := new(T)
	newFiller(bodyBytes).fill(reflect.ValueOf(v).Elem())
	return v
}

func encode[T any](v *T, code func(*coder, *T)) []byte {
	var out output
	out.frame(new(coder), func(c *coder) { code(c, v) })
	var b bytes.Buffer
	_ = out.writeTo(&b) // a buffer takes all
	return b.Bytes()
}

func decode[T any](frame []byte, code func(*coder, *T)) (*T, error) {
	v, c := new(T), &coder{in: bufio.NewReaderSize(bytes.NewReader(frame), 16)}
	return v, c.readFrame(func(c *coder) { code(c, v) })
}

// difference returns the path to a field that is not the same.
func difference(path string, a, b reflect.Value) string {
	switch {
	case reflect.DeepEqual(a.Interface(), b.Interface()):
		return ""
	case a.Kind() == reflect.Pointer && !a.IsNil() && !b.IsNil():
		return difference(path, a.Elem(), b.Elem())
	case a.Kind() == reflect.Slice && a.Len() > 0 && a.Len() == b.Len():
		return difference(path, a.Index(a.Len()-1), b.Index(a.Len()-1))
	case a.Kind() == reflect.Struct:
		for f, value := range a.Fields() {
			if f.IsExported() && !reflect.DeepEqual(value.Interface(), b.FieldByIndex(f.Index).Interface()) {
				return difference(path+"."+f.Name, value, b.FieldByIndex(f.Index))
			}
		}
	}
	return path
}

func crosses[T any](t *testing.T, code func(*coder, *T)) {
	for _, sent := range []*T{new(T), filled[T](10), filled[T](3 * trustedBytes)} {
		frame := encode(sent, code)
		got, err := decode(frame, code)
		if path := difference(reflect.TypeFor[T]().Name(), reflect.ValueOf(sent), reflect.ValueOf(got)); err != nil || path != "" {
			t.Fatalf("%s does not arrive as it was sent: %v", path, err)
		}
		for n := 0; n < len(frame) && len(frame) < trustedBytes; n++ {
			if _, err := decode(frame[:n], code); err == nil {
				t.Fatalf("%d of a frame's %d bytes are taken for all of it", n, len(frame))
			}
		}
	}
}

func TestEveryFieldCrosses(t *testing.T) {
	crosses(t, (*coder).call)
	crosses(t, (*coder).notice)
}

func TestAPasswordHashStaysBehind(t *testing.T) {
	user := &auth.User{Name: "u", Password: auth.HashPassword("secret")}
	got := must(decode(encode(&Notice{Answer: &Answer{User: user}}, (*coder).notice), (*coder).notice))
	if u := got.Answer.User; u.Name != "u" || len(u.Password.Hash) > 0 || len(user.Password.Hash) == 0 {
		t.Fatalf("got %+v, and the sender has %+v", u, user)
	}
}

func TestALengthAloneAllocatesLittle(t *testing.T) {
	const claimed = 1 << 30
	frame := binary.BigEndian.AppendUint32(nil, maxFrameBytes)
	frame = binary.AppendUvarint(append(frame, 0, 0, 0, 0, byte(Publish), 0, 0), claimed) // publications
	frame = binary.AppendUvarint(frame, claimed)                                          // bytes of the first
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := decode(frame, (*coder).call)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, io.EOF) || allocated > 4*trustedBytes {
		t.Fatalf("got %v after allocating %d bytes", err, allocated)
	}
}

func TestALinkAgreesOnAVersionAndIsHeardOut(t *testing.T) {
	for other, fits := range map[[2]uint16]bool{
		{oldestVersion, newestVersion + 5}: true, {newestVersion + 1, newestVersion + 2}: false, {0, oldestVersion - 1}: false,
	} {
		a, b := net.Pipe()
		member, leader := NewLink(a), NewLink(b)
		member.send(func(c *coder) { c.greeting(&greeting{other[0], other[1], []uint64{7, 9}}) })
		member.Call(&Call{Op: Publish, Publications: filled[struct{ All []vhost.Publication }](borrowBytes).All})
		go func() {
			_, _ = member.readGreeting() // a pipe cannot be half closed, so the leader has to be heard first
			member.Finish()
		}()
		sessions, err := leader.Welcome()
		if fits == errors.Is(err, ErrVersion) || (fits && !slices.Equal(sessions, []uint64{7, 9})) {
			t.Errorf("a node with versions %v brings %v, and %v", other, sessions, err)
		}
		if call, err := leader.ReadCall(); err != nil || len(call.Publications) != 2 {
			t.Errorf("the last call is %+v, and %v", call, err)
		}
		if _, err := leader.ReadCall(); !errors.Is(err, io.EOF) {
			t.Errorf("the link ends with %v", err)
		}
		member.Close()
		leader.Close()
	}
}

// fuzz requires that whatever is read can be passed on unchanged.
func fuzz[T any](f *testing.F, code func(*coder, *T)) {
	f.Add(encode(new(T), code)[4:])
	f.Add(encode(filled[T](3), code)[4:])
	f.Fuzz(func(t *testing.T, payload []byte) {
		v, err := decode(append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...), code)
		if err != nil {
			if !errors.Is(err, ErrMalformed) {
				t.Fatalf("a whole frame fails with %v", err)
			}
			return
		}
		frame := encode(v, code)
		if again, err := decode(frame, code); err != nil || !bytes.Equal(encode(again, code), frame) {
			t.Fatalf("%+v becomes %+v: %v", v, again, err)
		}
	})
}

func FuzzCall(f *testing.F)   { fuzz(f, (*coder).call) }
func FuzzNotice(f *testing.F) { fuzz(f, (*coder).notice) }
