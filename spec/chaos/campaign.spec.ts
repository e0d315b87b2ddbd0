import * as assert from 'uvu/assert';
import { sharedCluster } from '../support/cluster.js';
import { suite } from '../support/suite.js';
import { planFaults } from './faults.js';
import { runSeed } from './run-seed.js';
import { SABOTAGE, type Sabotage } from './sabotage.js';

const test = suite('fault campaign', { timeoutMs: 300_000 });

test('a seed fixes its faults, and the whole campaign has every kind', () => {
  assert.equal(planFaults(7, 25), planFaults(7, 25));
  assert.not.equal(planFaults(7, 25), planFaults(8, 25));
  const campaign = Array.from({ length: 20 }, (_, index) => planFaults(index + 1, 25)).flat();
  assert.is(new Set(campaign.map(({ kind }) => kind)).size, 13);
});

test('every guarantee holds through a short storm', async () => {
  const report = await runSeed(await sharedCluster(), { seed: 7, faults: 10, leaseSeconds: 5 });
  assert.equal(report.violations, []);
  assert.is(report.faults.length, 10);
  assert.ok(report.faults.includes('API server restart'));
  assert.ok(report.effectsInStorm > 0 && report.denials > 0, 'the operator worked meanwhile');
});

test('the checker notices each guarantee that is broken on purpose', async () => {
  const sabotage = Object.keys(SABOTAGE) as Sabotage[];
  const options = { seed: 2, faults: 0, leaseSeconds: 15, leastCreates: 80, patienceMs: 2000, sabotage };
  const { violations } = await runSeed(await sharedCluster(), options);
  const lines = violations.map(({ check, detail }) => `${check}: ${detail}`);
  const unnoticed = sabotage.filter(name => !lines.some(line => SABOTAGE[name].test(line)));
  assert.equal(unnoticed, []);
});

test.run();
