package wire10

import (
	"strconv"
	"strings"
)

// Descriptor is the code that says what a described value means.
type Descriptor uint64

// The descriptors of the core specification.
const (
	DescOpen Descriptor = 0x10 + iota
	DescBegin
	DescAttach
	DescFlow
	DescTransfer
	DescDisposition
	DescDetach
	DescEnd
	DescClose

	DescError         Descriptor = 0x1d
	DescReceived      Descriptor = 0x23
	DescAccepted      Descriptor = 0x24
	DescRejected      Descriptor = 0x25
	DescReleased      Descriptor = 0x26
	DescModified      Descriptor = 0x27
	DescSource        Descriptor = 0x28
	DescTarget        Descriptor = 0x29
	DescDeleteOnClose Descriptor = 0x2b

	DescCoordinator        Descriptor = 0x30
	DescDeclare            Descriptor = 0x31
	DescDischarge          Descriptor = 0x32
	DescDeclared           Descriptor = 0x33
	DescTransactionalState Descriptor = 0x34

	DescSASLMechanisms Descriptor = 0x40
	DescSASLInit       Descriptor = 0x41
	DescSASLChallenge  Descriptor = 0x42
	DescSASLResponse   Descriptor = 0x43
	DescSASLOutcome    Descriptor = 0x44

	DescHeader                Descriptor = 0x70
	DescDeliveryAnnotations   Descriptor = 0x71
	DescMessageAnnotations    Descriptor = 0x72
	DescProperties            Descriptor = 0x73
	DescApplicationProperties Descriptor = 0x74
	DescData                  Descriptor = 0x75
	DescSequence              Descriptor = 0x76
	DescValue                 Descriptor = 0x77
	DescFooter                Descriptor = 0x78
)

// The filters of OASIS's filter expressions, and Apache's for JMS.
const (
	DescSQLFilter                   Descriptor = 0x120
	DescPropertiesFilter            Descriptor = 0x173
	DescApplicationPropertiesFilter Descriptor = 0x174
	DescSelectorFilter              Descriptor = 0x468c_0000_0004
)

var descriptorNames = map[Descriptor]string{
	DescOpen: "amqp:open:list", DescBegin: "amqp:begin:list", DescAttach: "amqp:attach:list", DescFlow: "amqp:flow:list",
	DescTransfer: "amqp:transfer:list", DescDisposition: "amqp:disposition:list", DescDetach: "amqp:detach:list",
	DescEnd: "amqp:end:list", DescClose: "amqp:close:list", DescError: "amqp:error:list",
	DescReceived: "amqp:received:list", DescAccepted: "amqp:accepted:list", DescRejected: "amqp:rejected:list",
	DescReleased: "amqp:released:list", DescModified: "amqp:modified:list",
	DescSource: "amqp:source:list", DescTarget: "amqp:target:list", DescDeleteOnClose: "amqp:delete-on-close:list",
	DescCoordinator: "amqp:coordinator:list", DescDeclare: "amqp:declare:list", DescDischarge: "amqp:discharge:list",
	DescDeclared: "amqp:declared:list", DescTransactionalState: "amqp:transactional-state:list",
	DescSASLMechanisms: "amqp:sasl-mechanisms:list", DescSASLInit: "amqp:sasl-init:list",
	DescSASLChallenge: "amqp:sasl-challenge:list", DescSASLResponse: "amqp:sasl-response:list", DescSASLOutcome: "amqp:sasl-outcome:list",
	DescHeader: "amqp:header:list", DescDeliveryAnnotations: "amqp:delivery-annotations:map",
	DescMessageAnnotations: "amqp:message-annotations:map", DescProperties: "amqp:properties:list",
	DescApplicationProperties: "amqp:application-properties:map", DescData: "amqp:data:binary",
	DescSequence: "amqp:amqp-sequence:list", DescValue: "amqp:amqp-value:*", DescFooter: "amqp:footer:map",
	DescSQLFilter: "amqp:sql-filter", DescPropertiesFilter: "amqp:properties-filter",
	DescApplicationPropertiesFilter: "amqp:application-properties-filter", DescSelectorFilter: "apache.org:selector-filter:string",
}

var descriptorsByName = func() map[string]Descriptor {
	byName := make(map[string]Descriptor, len(descriptorNames))
	for d, name := range descriptorNames {
		byName[name] = d
	}
	return byName
}()

// Name returns the symbol that stands for d.
func (d Descriptor) Name() string { return descriptorNames[d] }

// String returns the specification's word for d.
func (d Descriptor) String() string {
	if parts := strings.Split(d.Name(), ":"); len(parts) > 1 {
		return parts[1]
	}
	return "descriptor 0x" + strconv.FormatUint(uint64(d), 16)
}
