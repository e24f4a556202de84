package clients

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/settmq/settmq/broker/brokertest"
)

// Each job gets the broker in MQTT_ADDR and WEB_MQTT_URL. They are those of another broker if
// MQTT_URL is set, as to tcp://127.0.0.1:1883.
func TestMQTTClients(t *testing.T) {
	for name, client := range map[string]struct{ probe, job []string }{
		"mosquitto": {[]string{"sh", "-c", "command -v mosquitto_sub"}, []string{"bash", "mosquitto_job.sh"}},
		"mqttjs":    {[]string{"node", "-e", "require.resolve('mqtt')"}, []string{"node", "mqttjs_job.js"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			require(t, name, client.probe)
			address, web := strings.TrimPrefix(os.Getenv("MQTT_URL"), "tcp://"), os.Getenv("WEB_MQTT_URL")
			if address == "" {
				s := brokertest.New(t)
				address, web = s.MQTTAddr(), s.WebMQTTURL()
			}
			output, err := run(t, client.job, "MQTT_ADDR="+address, "WEB_MQTT_URL="+web, "JOB_NAME=job"+rand.Text()[:10])
			if err != nil || !strings.HasSuffix("\n"+output, "\nok\n") {
				t.Fatalf("the job failed: %v\n%s", err, output)
			}
		})
	}
}
