import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import type { Pod } from 'rxkube';
import * as assert from 'uvu/assert';
import { wishesOf } from '../../../examples/grace-delete/annotations.js';
import { decide, STALL_MS } from '../../../examples/grace-delete/decide.js';
import { faultsOf, newFaultsOf } from '../../../examples/grace-delete/faults.js';
import { parseFlags } from '../../../examples/grace-delete/flags.js';
import { ANNOTATION, GATE, LABEL, lifecycleLabel, PROTECTION_PREFIX } from '../../../examples/grace-delete/keys.js';
import { phaseOf } from '../../../examples/grace-delete/phase.js';
import { conditionOf, has, protectionsOf } from '../../../examples/grace-delete/pod.js';
import { marksFor, THROTTLE_MS } from '../../../examples/grace-delete/request.js';
import { fromTimestamp, toTimestamp } from '../../../examples/grace-delete/timestamp.js';
import { applyMergePatch } from '../../../lib/support/json.js';
import { suite } from '../../support/suite.js';

const test = suite('examples/grace-delete: decisions');

const NOW = 1_800_000_000_123;
const LB = `${PROTECTION_PREFIX}/lb`;
const FRESH = {
  metadata: { name: 'web', labels: { [LABEL.control]: 'true' } },
  spec: { nodeName: 'node-1', readinessGates: [{ conditionType: GATE }] },
} as unknown as Pod;

const marked = (pod: Pod, metadata: object = {}) => applyMergePatch(pod, { metadata }) as Pod;
const labelled = (pod: Pod, labels: object) => marked(pod, { labels });
const withCondition = (pod: Pod, type: string, status: string): Pod => ({
  ...pod,
  status: { conditions: [...(pod.status?.conditions ?? []).filter(other => other.type !== type), { type, status }] },
});
const deletion = (object: Pod, options = {}) => ({ object, options, eviction: false });
const afterDelete = (pod: Pod, now = NOW) => marked(pod, marksFor(pod, deletion(pod), now));

/** Plays the steps until one is no write. */
function settle(pod: Pod): { pod: Pod; end: string } {
  for (let steps = 0; steps < 10; steps++) {
    const step = decide(pod, NOW);
    if (step.type === 'mark') pod = marked(pod, { labels: step.labels, annotations: step.annotations ?? {} });
    else if (step.type === 'check') pod = labelled(pod, step.labelsIfPassed);
    else if (step.type === 'gate') pod = withCondition(pod, GATE, step.status);
    else return { pod, end: step.type };
  }
  throw new Error('The steps go round in a circle');
}

const texts = fc.constantFrom('', 'x', 'delete', '1', '9'.repeat(19), '9'.repeat(63), toTimestamp(NOW), 'null', '[]');
const keys = [...Object.values(LABEL).filter(key => key !== LABEL.control), lifecycleLabel('preparing', 'other')];
const anyPod = fc
  .tuple(
    fc.dictionary(fc.constantFrom(...keys), texts, { noNullPrototype: true }),
    fc.dictionary(fc.constantFrom(...Object.values(ANNOTATION)), texts, { noNullPrototype: true }),
    fc.subarray([LB, 'example.com/other']),
    fc.constantFrom(undefined, 'True', 'False', 'Unknown'),
    fc.boolean(),
  )
  .map(([labels, annotations, finalizers, status, hasBegun]) => {
    const begun = hasBegun ? { [LABEL.operating]: '1', [LABEL.type]: 'delete' } : {};
    const pod = marked(FRESH, { labels: { ...labels, ...begun }, annotations, finalizers });
    return status ? withCondition(pod, GATE, status) : pod;
  });
const forAnyPod = (check: (pod: Pod) => void) => fc.assert(fc.property(anyPod, check), { seed: 5, numRuns: 1000 });

test('whatever is on a Pod, it is deleted only when out of service and unprotected', () => {
  forAnyPod(start => {
    const { pod, end } = settle(start);
    assert.not(end === 'delete' && (protectionsOf(pod).length > 0 || conditionOf(pod, GATE) !== 'False'));
  });
});

test('whatever is on a Pod, a DELETE leads to its deletion once the finalizers are gone', () => {
  forAnyPod(start => {
    const { pod } = settle(afterDelete(start));
    assert.is(settle(marked(pod, { finalizers: [] })).end, 'delete');
  });
});

test('whatever is on a Pod, undo puts it back in service', () => {
  forAnyPod(start => {
    const { pod, end } = settle(labelled(start, { [LABEL.undo]: 'delete' }));
    assert.equal([end, phaseOf(pod).name, has(pod, LABEL.permission)], ['rest', 'in-service', false]);
  });
});

test('a drain waits, then is reported, and is given up only with a timeout', () => {
  const { pod } = settle(afterDelete(marked(FRESH, { finalizers: [LB] })));
  assert.equal(faultsOf(pod), []);
  assert.equal(decide(pod, NOW + 1000), { type: 'wait', ms: STALL_MS - 1000 });
  assert.equal(decide(pod, NOW + 1000, 5000), { type: 'wait', ms: 4000 });
  assert.equal(decide(pod, NOW + 1e12), { type: 'report-stall', finalizers: [LB] });
  assert.equal(decide(pod, NOW + 5000, 5000), { type: 'give-up', finalizers: [LB] });
});

test('a Pod is available when it is Ready and has every expected finalizer', () => {
  const annotations = { [ANNOTATION.expected]: JSON.stringify({ expectedFinalizers: { 'Service/a/b': LB } }) };
  const ready = withCondition(marked(FRESH, { annotations }), 'Ready', 'True');
  const available = settle(marked(ready, { finalizers: [LB] })).pod;
  const pods = [settle(ready).pod, available, settle(withCondition(available, 'Ready', 'False')).pod];
  assert.equal(
    pods.map(pod => has(pod, LABEL.available)),
    [false, true, false],
  );
});

test('stay-offline and other lifecycles keep the gate shut, and a cancellation leaves their labels', () => {
  assert.is(conditionOf(settle(labelled(FRESH, { [LABEL.stayOffline]: '' })).pod, GATE), undefined);
  const theirs = {
    [lifecycleLabel('operation-type', 'other')]: 'delete',
    [lifecycleLabel('pre-checked', 'other')]: '1',
    [lifecycleLabel('preparing', 'other')]: '1',
    [LABEL.permission]: toTimestamp(NOW),
  };
  const draining = settle(afterDelete(marked(FRESH, { labels: theirs, finalizers: [LB] }))).pod;
  const { pod } = settle(labelled(draining, { [LABEL.undo]: 'delete' }));
  assert.equal([pod.metadata.labels, conditionOf(pod, GATE)], [{ ...FRESH.metadata.labels, ...theirs }, 'False']);
});

test('a repeated DELETE writes again only after the throttle, and never moves to-delete', () => {
  const pod = afterDelete(FRESH);
  assert.is(marksFor(pod, deletion(pod), NOW + THROTTLE_MS - 1), undefined);
  const { labels, annotations } = afterDelete(pod, NOW + THROTTLE_MS).metadata;
  assert.is(labels?.[LABEL.toDelete], '1800000000123000000');
  assert.is(fromTimestamp(annotations?.[ANNOTATION.throttle]), NOW + THROTTLE_MS);
});

test('a DELETE overrides a cancellation that has not been carried out yet', () => {
  const undone = labelled(settle(afterDelete(FRESH)).pod, { [LABEL.undo]: 'delete' });
  assert.is(settle(afterDelete(undone)).end, 'delete');
});

test('the grace period that the API server fills in for a Pod with no node is not kept', () => {
  const pending = { ...FRESH, spec: { ...FRESH.spec, nodeName: undefined } };
  const marks = marksFor(pending, deletion(pending, { gracePeriodSeconds: 0, orphanDependents: true }), NOW);
  assert.equal(wishesOf(marked(pending, marks)), { v: 1, propagationPolicy: 'Orphan' });
});

test('a request stored in format 1 is read', () => {
  const stored = readFileSync(new URL('../../fixtures/stored/grace-delete-request.v1.json', import.meta.url), 'utf8');
  const wishes = wishesOf(marked(FRESH, { annotations: { [ANNOTATION.wishes]: stored } }));
  assert.equal(wishes, { v: 1, gracePeriodSeconds: 30, propagationPolicy: 'Background', eviction: true });
});

test('only the faults that a write brings in count against it', () => {
  const before = labelled(FRESH, { [LABEL.permission]: '1' });
  const faults = newFaultsOf(labelled(before, { [lifecycleLabel('operated', 'other')]: '1' }), before);
  assert.equal(
    faults.map(({ message }) => message),
    [`must come with ${lifecycleLabel('done-operation-type', 'other')}`],
  );
});

test('flags are parsed, and bad ones say what to write', () => {
  const gates = (...args: string[]) => parseFlags(args)[1].featureGates;
  assert.equal(gates(), {});
  assert.equal(gates('--feature-gates', 'GraceDeleteWebhook=false, GraceDeleteWebhook=True'), {
    GraceDeleteWebhook: true,
  });
  assert.is(parseFlags(['--drain-timeout-seconds=90'])[1].drainTimeoutSeconds, 90);
  assert.throws(() => gates('--feature-gates=GraceDeleteWebhook'), /malformed.*GraceDeleteWebhook=true/);
  assert.throws(() => gates('--feature-gates=GraceDeleteWebhook=yes'), /malformed/);
  assert.throws(() => gates('--feature-gates=Other=true'), /"Other" is unknown/);
  assert.throws(() => gates('--drain-timeout-seconds=5m'), /whole number/);
  assert.throws(() => gates('--gates'), /The flags are --feature-gates/);
});

test.run();
