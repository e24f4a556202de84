import { get, post } from '../api.js';
import { ask, toast } from '../dialog.js';
import { h, slot, update } from '../dom.js';
import { bytes, count, duration } from '../format.js';
import { longTable } from '../paged.js';
import { hasTag } from '../session.js';
import { badge, button, buttonsColumn, card, heading, liveBadge, muted, notice } from '../widgets.js';

function state(n) {
  if (!n.running) return liveBadge('down', 'bad');
  return n.mem_alarm || n.disk_free_alarm ? liveBadge('alarm', 'bad') : liveBadge('running', 'good');
}

const clustered = (n) => n.cluster;

export const nodesCard = (view, members, ...more) => card(members.some(clustered) ? 'Members' : 'Node', longTable(view, 'members', members, [
  { title: 'Name', cell: (n) => n.name },
  { title: 'State', cell: state },
  { title: 'Role', when: clustered, cell: (n) => n.cluster && badge(n.cluster.role, n.cluster.role === 'leader' ? 'good' : '') },
  { title: 'Address', when: clustered, cell: (n) => n.cluster?.address },
  { title: 'Commits behind', when: clustered, number: true, cell: (n) => count(n.cluster?.lag) },
  { title: 'Memory', number: true, cell: (n) => [bytes(n.mem_used), n.mem_limit > 0 && muted(` of ${bytes(n.mem_limit)}`)] },
  { title: 'Free disk', number: true, when: (n) => n.disk_free, cell: (n) => bytes(n.disk_free) },
  { title: 'Up', number: true, cell: (n) => duration(n.uptime) },
  ...more,
]));

const handOver = (n) => ask({
  title: `Make ${n.name} the leader?`,
  verb: 'Hand over',
  fields: h('p', {}, 'Clients stay connected but see a pause, unacknowledged messages are delivered again, and the charts start anew.'),
  async submit() {
    await post('cluster/leader', { name: n.name });
    toast('', `${n.name} has been asked to lead.`);
  },
});

function margin(members) {
  const voters = members.filter((n) => n.cluster && n.cluster.role !== 'learner');
  const running = voters.filter((n) => n.running).length;
  if (!voters.length) return notice('', 'This broker is a single node, and no part of a cluster.');
  const critical = running <= Math.floor(voters.length / 2) + 1;
  return (critical || running < voters.length) &&
    notice('warn', `${running} of ${voters.length} voting members ${running === 1 ? 'is' : 'are'} running.`, critical && ' If another stops, so does the cluster.');
}

export async function clusterPage(view) {
  await get('nodes?columns=name'); // so that a refusal is the whole page
  const content = slot();
  const canLead = (n) => hasTag('administrator') && n.running && n.cluster?.role === 'follower';
  const lead = { ...buttonsColumn((n) => canLead(n) && button('Make leader', () => handOver(n))), when: canLead };
  view.show('Cluster', heading('Cluster', 'The leader does the work, and a majority of the members stores it. Only the leader’s resources are shown.'), content);
  view.poll(() => get('nodes'), (members) => update(content, margin(members), nodesCard(view, members, lead)));
}
