package packet

import "encoding/binary"

// Connect is a CONNECT.
type Connect struct {
	Version    Version
	CleanStart bool
	// KeepAlive is in seconds.
	KeepAlive  uint16
	Properties Properties
	ClientID   string
	// Will has no packet identifier, and is nil if there is none.
	Will                 *Publish
	HasUser, HasPassword bool
	User, Password       string
}

const (
	connectReserved = 1 << iota
	connectClean
	connectWill
	connectWillQoS
	_
	connectWillRetain
	connectPassword
	connectUser

	// bridgeBit is set in the protocol level by mosquitto's bridges.
	bridgeBit = 0x80
)

func (v Version) protocolName() string {
	if v == V31 {
		return "MQIsdp"
	}
	return "MQTT"
}

// PeekVersion returns the version that the start of a CONNECT's body names, or 0.
func PeekVersion(body []byte) Version {
	r := reader{rest: body}
	return r.version()
}

func (r *reader) version() Version {
	name, v := r.text(), Version(r.byte()&^bridgeBit)
	switch {
	case name != V31.protocolName() && name != V5.protocolName():
		r.fail(Malformed, "the protocol's name is not MQTT")
	case v < V31 || v > V5 || name != v.protocolName():
		r.fail(UnsupportedVersion, "protocol level %d of %s is not supported", v, name)
	default:
		return v
	}
	return 0
}

// ParseConnect reads the body of a CONNECT.
func ParseConnect(body []byte) (c Connect, err error) {
	r := reader{rest: body}
	c.Version = r.version()
	flags := r.byte()
	c.CleanStart, c.HasUser, c.HasPassword = flags&connectClean != 0, flags&connectUser != 0, flags&connectPassword != 0
	will := Publish{QoS: flags / connectWillQoS & 3, Retain: flags&connectWillRetain != 0}
	switch {
	case flags&connectReserved != 0, will.QoS == 3, flags&connectWill == 0 && (will.QoS > 0 || will.Retain) && c.Version != V31:
		r.fail(Malformed, "CONNECT has the flags %08b", flags)
	case c.HasPassword && !c.HasUser && c.Version != V5:
		r.fail(BadCredentials, "there is a password and no user name")
	}
	c.KeepAlive = r.uint16()
	c.Properties = r.properties(c.Version, inConnect)
	c.ClientID = r.text()
	if flags&connectWill != 0 {
		will.Properties = r.properties(c.Version, inWill)
		will.Topic, will.Payload = r.text(), r.binary()
		c.Will = &will
	}
	if c.HasUser {
		c.User = r.text()
	}
	if c.HasPassword {
		c.Password = string(r.binary())
	}
	return c, r.finish()
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// Append appends the packet.
func (c *Connect) Append(dst []byte) []byte {
	flags := flagIf(c.CleanStart, connectClean) | flagIf(c.HasUser, connectUser) | flagIf(c.HasPassword, connectPassword)
	if w := c.Will; w != nil {
		flags |= connectWill | w.QoS*connectWillQoS | flagIf(w.Retain, connectWillRetain)
	}
	body := append(appendString(nil, c.Version.protocolName()), byte(c.Version), flags)
	body = binary.BigEndian.AppendUint16(body, c.KeepAlive)
	body = appendString(appendProperties(body, c.Version, c.Properties), c.ClientID)
	if w := c.Will; w != nil {
		body = appendString(appendString(appendProperties(body, c.Version, w.Properties), w.Topic), w.Payload)
	}
	if c.HasUser {
		body = appendString(body, c.User)
	}
	if c.HasPassword {
		body = appendString(body, c.Password)
	}
	return appendPacket(dst, TypeConnect, body)
}

// AppendConnack appends a CONNACK, or nothing if the version has no way to say the code.
func AppendConnack(dst []byte, v Version, sessionPresent bool, code Code, ps Properties) []byte {
	body := []byte{flagIf(sessionPresent && v != V31, 1), byte(code)}
	if v != V5 {
		var ok bool
		if body[1], ok = code.returnCode(); !ok {
			return dst
		}
	}
	return appendPacket(dst, TypeConnack, appendProperties(body, v, ps))
}

// Disconnect is a DISCONNECT. Before MQTT 5 it says nothing.
type Disconnect struct {
	Code       Code
	Properties Properties
}

// ParseDisconnect reads the body of a DISCONNECT.
func ParseDisconnect(v Version, body []byte) (d Disconnect, err error) {
	r := reader{rest: body}
	d.Code, d.Properties = r.reason(v, inDisconnect)
	return d, r.finish()
}

// reason reads the end of a packet that may stop before its code, or before its properties.
func (r *reader) reason(v Version, allowed uint64) (code Code, ps Properties) {
	if v == V5 && len(r.rest) > 0 {
		code = Code(r.byte())
	}
	if len(r.rest) > 0 {
		ps = r.properties(v, allowed)
	}
	return code, ps
}

// Append appends the packet.
func (d *Disconnect) Append(dst []byte, v Version) []byte {
	if v != V5 {
		return AppendEmpty(dst, TypeDisconnect)
	}
	return appendPacket(dst, TypeDisconnect, appendProperties([]byte{byte(d.Code)}, v, d.Properties))
}
