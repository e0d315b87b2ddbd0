import { stringify } from 'yaml';

interface Access {
  readonly server: string;
  /** The certificates to trust, as PEM. */
  readonly ca: string;
  /** The `user` entry, with the keys that a kubeconfig file has. */
  readonly user: Readonly<Record<string, unknown>>;
}

export function renderKubeconfig({ server, ca, user }: Access): string {
  const name = 'rxkube-test';
  return stringify(
    {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': name,
      clusters: [{ name, cluster: { server, 'certificate-authority-data': Buffer.from(ca).toString('base64') } }],
      users: [{ name, user }],
      contexts: [{ name, context: { cluster: name, user: name, namespace: 'default' } }],
    },
    { lineWidth: 0 },
  );
}
