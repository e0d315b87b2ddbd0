import { createRequire } from 'node:module';
import type * as Yaml from 'yaml';
import type { Runtime } from '../runtime/runtime.js';
import { invalidArgument } from '../support/errors.js';
import type { Webhooks } from '../webhooks/webhooks.js';
import { declaredIn } from './declared.js';
import { objectsFor } from './objects.js';
import { checkManifestOptions, type ManifestOptions } from './options.js';
import { planWorkload } from './plan-workload.js';
import type { OperatorSettings } from './settings.js';

/** The member of an operator that deploys it. */
export interface ManifestMembers {
  /**
   * YAML for `kubectl apply`: CRDs, a ServiceAccount with the rights that the operator needs, a Service, a Deployment,
   * a PodDisruptionBudget and the webhook configurations. It is derived from the sources declared so far, subscribed
   * or not, and needs no cluster. A resource name that only discovery could resolve is an error.
   *
   * @example
   * ```ts
   * process.stdout.write(op.manifests({ image: 'registry.example.com/sites:1.0', namespace: 'sites' }));
   * ```
   */
  manifests(options: ManifestOptions): string;
}

export function manifestMembers(
  runtime: Runtime,
  webhooks: Webhooks,
  settings: Omit<OperatorSettings, 'drainMs'>,
): ManifestMembers {
  return {
    manifests(options) {
      checkManifestOptions(options);
      const home = webhooks.options.service?.namespace;
      const { namespace = home ?? 'default' } = options;
      if (home !== undefined && home !== namespace) {
        throw invalidArgument(
          `op.manifests() has the namespace ${namespace}, but webhooks.service.namespace is ${home}`,
          'A Service reaches only the Pods of its own namespace. Make the two agree, or leave one out.',
        );
      }
      const installation = { ...options, namespace, operator: { ...settings, drainMs: runtime.drainMs } };
      const declared = declaredIn(runtime);
      const { workload, warnings } = planWorkload(declared, installation);
      for (const warning of warnings) runtime.log.warn(warning);
      const documents = objectsFor(declared, installation, workload).map(toYaml);
      return warnings.map(warning => `# Warning: ${warning}\n`).join('') + documents.join('---\n');
    },
  };
}

/** kubectl reads YAML 1.1, where a bare `on`, `no` or `1_000` is no string. Other tools read 1.2, so both must agree. */
function toYaml(object: object): string {
  const { stringify } = createRequire(import.meta.url)('yaml') as typeof Yaml;
  return stringify(object, { compat: 'yaml-1.1', aliasDuplicateObjects: false, lineWidth: 0 });
}
