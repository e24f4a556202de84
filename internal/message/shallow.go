package message

// ShallowProperties returns all properties but the headers, without allocating. Its
// strings alias the message.
func (m Message) ShallowProperties() (p Properties) {
	r := readProperties(m.Properties())
	text := func(flag uint16) Optional[string] {
		return Optional[string]{alias(r.shortString(flag)), r.has(flag)}
	}
	p.ContentType = text(hasContentType)
	p.ContentEncoding = text(hasContentEncoding)
	r.table(hasHeaders)
	p.DeliveryMode = Optional[uint8]{r.octet(hasDeliveryMode), r.has(hasDeliveryMode)}
	p.Priority = Optional[uint8]{r.octet(hasPriority), r.has(hasPriority)}
	p.CorrelationID = text(hasCorrelationID)
	p.ReplyTo = text(hasReplyTo)
	p.Expiration = text(hasExpiration)
	p.MessageID = text(hasMessageID)
	p.Timestamp = Optional[uint64]{r.longLong(hasTimestamp), r.has(hasTimestamp)}
	p.Type = text(hasType)
	p.UserID = text(hasUserID)
	p.AppID = text(hasAppID)
	p.ClusterID = text(hasClusterID)
	return p
}
