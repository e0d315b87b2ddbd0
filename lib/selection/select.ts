import { Observable } from 'rxjs';
import type { KubeObject } from '../resources/object.js';
import { type Branch, branchListener, tracingBranches } from './branch.js';
import type { Change } from './change.js';
import { type Criterion, Membership } from './membership.js';
import { linkOf, type ReviewLink, type SourceEvent } from './link.js';

/** A selector's two meanings: which objects a watch holds, and which requests a webhook looks at. */
export interface Selector extends Criterion {
  passes(request: SourceEvent & { previous?: KubeObject }, link: ReviewLink): boolean;
}

/** The operator behind `filter`, `when` and `version`. */
export function select(selector: Selector): <E extends SourceEvent>(source: Observable<E>) => Observable<E> {
  return <E extends SourceEvent>(source: Observable<E>) =>
    new Observable<E>(subscriber => {
      // Each branch has its own memory, or one merged branch's `excluded` would cancel another's `added`.
      let memberships: Map<Branch, Membership> | undefined;
      const membershipOf = (upstream: Branch): Membership => {
        let membership = (memberships ??= new Map<Branch, Membership>()).get(upstream);
        if (!membership) {
          for (const known of memberships.keys()) if (known.root.closed) memberships.delete(known);
          memberships.set(upstream, (membership = new Membership(upstream, selector)));
        }
        return membership;
      };

      const pass = (event: E): E | undefined => {
        const link = linkOf(event, `${selector.name}()`);
        if (link.kind === 'watch') return membershipOf(link).next(event as unknown as Change) as E | undefined;
        if (selector.passes(event, link)) return event;
        link.passOver();
        return undefined;
      };

      const downstream = branchListener();
      const onBranch = (upstream: Branch): void => {
        const { branch } = membershipOf(upstream);
        downstream?.(branch);
      };
      return tracingBranches(onBranch, () =>
        source.subscribe({
          next: event => {
            let passed: E | undefined;
            try {
              passed = pass(event);
            } catch (error) {
              return subscriber.error(error);
            }
            if (passed) subscriber.next(passed);
          },
          error: (error: unknown) => subscriber.error(error),
          complete: () => subscriber.complete(),
        }),
      );
    });
}
