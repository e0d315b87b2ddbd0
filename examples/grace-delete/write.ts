import type { Client, Pod, UpdateOptions } from 'rxkube';

/** Patches on condition that the Pod is as it was judged, and resolves with whether it was. */
export async function patchIfUnchanged(client: Client, pod: Pod, patch: object, how?: UpdateOptions): Promise<boolean> {
  let isUnchanged = false;
  const patchFor = ({ metadata }: Pod) => {
    isUnchanged = metadata.resourceVersion === pod.metadata.resourceVersion;
    return isUnchanged ? patch : undefined;
  };
  return (await client.update(pod, patchFor, how)) !== undefined && isUnchanged;
}
