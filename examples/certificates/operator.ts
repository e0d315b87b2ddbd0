import * as t from 'io-ts';
import { createOperator, type OperatorOptions, resource } from 'rxkube';
import { filter, handle } from 'rxkube/operators';

export const Certificate = resource(
  'certificates.v1.cert-manager.io',
  t.type({ spec: t.type({ secretName: t.string, issuerRef: t.type({ name: t.string }) }) }),
);

export type Revoke = (certificate: string, signal: AbortSignal) => Promise<void>;

/** Asks the issuer at ISSUER_URL to revoke. Without that variable there is no issuer, and it only prints. */
const revokeAtIssuer: Revoke = async (certificate, signal) => {
  const { ISSUER_URL } = process.env;
  if (ISSUER_URL) {
    const url = `${ISSUER_URL}/certificates/${encodeURIComponent(certificate)}`;
    const response = await fetch(url, { method: 'DELETE', signal });
    // Cleanup may run twice, so what is already revoked counts as done.
    if (!response.ok && response.status !== 404) throw new Error(`the issuer answered ${response.status}`);
  }
  console.log(`revoked ${certificate}`);
};

export function build(options: Partial<OperatorOptions> = {}, revoke = revokeAtIssuer) {
  const op = createOperator({ name: 'revoker.example.com', ...options });
  const revocations = op.watch(Certificate).pipe(
    filter({ fields: { 'spec.issuerRef.name': 'external' } }),
    handle('revoke', {
      delete: ({ object: { metadata }, signal }) => revoke(`${metadata.namespace}/${metadata.name}`, signal),
    }),
  );
  return { op, pipelines: [revocations] };
}
