package message

// IDs returns the message_id and correlation_id properties, or "" for one that is absent.
// It does not allocate.
func (m Message) IDs() (messageID, correlationID string) {
	r := readProperties(m.Properties())
	if !r.has(hasMessageID | hasCorrelationID) {
		return "", ""
	}
	r.shortString(hasContentType)
	r.shortString(hasContentEncoding)
	r.table(hasHeaders)
	r.octet(hasDeliveryMode)
	r.octet(hasPriority)
	correlationID = alias(r.shortString(hasCorrelationID))
	r.shortString(hasReplyTo)
	r.shortString(hasExpiration)
	return alias(r.shortString(hasMessageID)), correlationID
}
