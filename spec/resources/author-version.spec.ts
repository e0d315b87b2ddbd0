import { readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { authorNote, authorVersion } from '../../lib/resources/author-version.js';
import type { KubeObject, ManagedFieldsEntry } from '../../lib/resources/object.js';
import { suite } from '../support/suite.js';

const test = suite('authorVersion');
const OPERATOR = 'sites.example.com';
const VERSIONS = { served: ['v1', 'v2', 'v10'], storage: 'v2' };
const { note, stamp } = JSON.parse(readFileSync(new URL('../fixtures/stored/author.v1.json', import.meta.url), 'utf8'));

const entry = (version: string, rest?: ManagedFieldsEntry) => ({
  manager: 'm',
  apiVersion: `example.com/${version}`,
  fieldsV1: { 'f:spec': {} },
  ...rest,
});
const site = (managedFields: ManagedFieldsEntry[], annotations?: object) =>
  ({ metadata: { managedFields, annotations } }) as KubeObject;
const authorOf = (...parts: Parameters<typeof site>) => authorVersion(site(...parts), OPERATOR, VERSIONS);

test('the stamp comes first, then the highest owner of content, then the note, then the storage version', () => {
  assert.is(authorOf([entry('v10')], stamp), 'v1');
  assert.is(authorOf([entry('v2'), entry('v10'), entry('v1')], note), 'v10');
  assert.is(authorOf([], note), 'v1');
  assert.is(authorOf([]), 'v2');
});

test('metadata, subresources, our own writes and versions that are gone say nothing', () => {
  const silent = [
    entry('v10', { fieldsV1: { 'f:metadata': {}, 'f:status': {} } }),
    entry('v10', { subresource: 'scale' }),
    entry('v10', { manager: OPERATOR }),
    entry('v10', { manager: 'before-first-apply' }),
    entry('v11'),
  ];
  assert.is(authorOf([entry('v1'), ...silent]), 'v1');
});

test('a note is written in the released format, and only when it would change the answer', () => {
  assert.equal(authorNote(site([entry('v1')]), OPERATOR, VERSIONS), note);
  assert.is(authorNote(site([entry('v1')], note), OPERATOR, VERSIONS), undefined);
  assert.is(authorNote(site([entry('v2')]), OPERATOR, VERSIONS), undefined);
});

test.run();
