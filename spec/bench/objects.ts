import { readFileSync } from 'node:fs';

const captured = JSON.parse(readFileSync(new URL('../fixtures/reviews/pod-create.json', import.meta.url), 'utf8'));

/** A Pod as the API server sent it, with environment variables added until its JSON has about `bytes`. */
export function podOf(bytes: number) {
  const pod = structuredClone(captured.request.object);
  pod.metadata.labels = { ...pod.metadata.labels, tier: 'web' };
  pod.status = { phase: 'Running' };
  const env: object[] = (pod.spec.containers[0].env = []);
  while (JSON.stringify(pod).length < bytes)
    env.push({ name: `SETTING_${env.length}`, value: `the value of setting ${env.length}` });
  return pod;
}

export function settingsOf(count: number): Record<string, string> {
  return Object.fromEntries(
    Array.from({ length: count }, (_, i) => [`setting${i}`, `the value of setting number ${i}`]),
  );
}

/** The second is one that a validating webhook must deny. */
export function podReviews(bytes: number): [string, string] {
  const pod = podOf(bytes);
  const review = (object: object) => JSON.stringify({ ...captured, request: { ...captured.request, object } });
  return [review(pod), review({ ...pod, spec: { ...pod.spec, hostNetwork: true } })];
}

export function conversionReview(): string {
  const spec = { hostPort: 'db:5432', settings: settingsOf(22) };
  const object = { apiVersion: 'bench.example.com/v1', kind: 'Site', metadata: podOf(0).metadata, spec };
  const request = { uid: captured.request.uid, desiredAPIVersion: 'bench.example.com/v2', objects: [object] };
  return JSON.stringify({ apiVersion: 'apiextensions.k8s.io/v1', kind: 'ConversionReview', request });
}
