import { configurationsFor } from '../admission/registration/configuration.js';
import { conversionPath, conversionSettings } from '../conversion/settings.js';
import { withConversion } from '../crds/install-plan.js';
import type { Manifest } from '../resources/object.js';
import { groupResource } from '../resources/resource.js';
import { type Address, clientConfigFor, serviceAddress } from '../webhooks/address.js';
import type { Declared } from './declared.js';
import { rightsFor } from './rights.js';
import type { Installation } from './settings.js';
import { deploymentFor, disruptionBudgetFor, servicesFor, type Workload } from './workload.js';

/** In the order to apply them. Webhook configurations come last: they refuse requests until a Pod is there to ask. */
export function objectsFor(declared: Declared, installation: Installation, workload: Workload): Manifest[] {
  const { name: operator, namespaces, webhooks: { url, service, manage = true } = {} } = installation.operator;
  const { name, namespace, labels } = workload;
  const address: Address = url ? { url: new URL(url).href } : serviceAddress(operator, namespace, service);

  // Also with `manage: false`, since a CRD with no settings would store its objects unconverted.
  const crds = declared.installs.map(crd => {
    const isConverted = declared.conversions.some(({ type }) => groupResource(type) === crd.metadata.name);
    const clientConfig = clientConfigFor(address, conversionPath(crd.metadata.name));
    return withConversion(crd, isConverted ? conversionSettings(clientConfig) : undefined);
  });

  return [
    ...crds,
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name, namespace, labels } },
    ...rightsFor(declared, installation).render({ name, namespace }, labels),
    ...servicesFor(workload),
    deploymentFor(workload),
    disruptionBudgetFor(workload),
    ...(manage ? configurationsFor({ operator, namespace, namespaces, address }, declared.admissions) : []),
  ];
}
