import { folderOf, normalUri } from "../../../protocol/skills.js";
import { Folders, type Owned } from "./folders.js";
import { hasSkillScheme, isReserved } from "./uris.js";

/** The URIs that one mount is known to serve. */
export interface Offer {
  mountId: string;
  /** The URI of each skill's `SKILL.md`. */
  skills: string[];
  resources: string[];
  templates: string[];
}

/** A skill's folder, and whether clients get it under its mount's prefix. */
interface Placement extends Owned {
  isMoved: boolean;
}

/** How many folders are remembered after their skills have gone. */
const MAX_RETIRED = 10_000;

const keyOf = ({ mountId, folder }: Owned) => `${mountId}\0${folder}`;
const withoutQuery = (uri: string) => normalUri(uri).replace(/[?#].*/s, "");
const fixedStart = (template: string) => template.replace(/\{.*/s, "");

/**
 * Which skills keep their URIs, and which are moved. A skill keeps its URIs only if no other mount has anything in its
 * folder, so the order of mounts decides nothing. What `previous` has decided stays, also for a skill that has gone: a
 * folder that has led to one mount does not lead to another.
 */
export class Layout {
  readonly #placements: Placement[] = [];
  readonly #kept = new Folders();
  readonly #moved = new Folders();

  constructor(offers: Offer[], previous?: Layout) {
    const offered = offers.flatMap(({ mountId, skills }) =>
      skills.map((uri) => ({ mountId, folder: folderOf(normalUri(uri)) })),
    );
    const fresh = new Map(offered.map((each) => [keyOf(each), each]));
    const before = previous ? previous.#placements : [];
    const forgotten = new Set(before.filter((each) => !fresh.delete(keyOf(each))).slice(0, -MAX_RETIRED));
    for (const each of before) if (!forgotten.has(each)) this.#place(each);

    const known = [...this.#placements, ...fresh.values()];
    const all = new Folders();
    for (const each of known) all.add(each);
    const overlapping = overlappingOthers(known, all);
    const isEntered = enteredByOthers(offers, all);
    const holdingMoved = new Set<string>();
    for (const { folder, mountId } of this.#placements.filter(({ isMoved }) => isMoved))
      for (const outer of all.around(folder)) if (outer.mountId === mountId) holdingMoved.add(keyOf(outer));
    // An outer skill comes first, and takes those inside it along.
    for (const each of [...fresh.values()].toSorted((a, b) => a.folder.length - b.folder.length)) {
      const { mountId, folder } = each;
      const isContested = () => isReserved(folder) || overlapping.has(keyOf(each)) || isEntered(each);
      const isMoved =
        holdingMoved.has(keyOf(each)) ||
        this.movedFrom(folder).includes(mountId) ||
        (this.keeperOf(folder) !== mountId && isContested());
      this.#place({ ...each, isMoved });
    }
  }

  /** The mount whose skill has kept the folder that holds this URI. */
  keeperOf(uri: string): string | undefined {
    return this.#kept.around(withoutQuery(uri))[0]?.mountId;
  }

  /** The mounts whose skills were moved away from a folder that holds this URI. */
  movedFrom(uri: string): string[] {
    return [...new Set(this.#moved.around(withoutQuery(uri)).map(({ mountId }) => mountId))];
  }

  #place(placement: Placement): void {
    this.#placements.push(placement);
    (placement.isMoved ? this.#moved : this.#kept).add(placement);
  }
}

/** The keys of the skills whose folder is that of another mount's skill, holds it or is inside it. */
function overlappingOthers(skills: Owned[], all: Folders): Set<string> {
  const keys = new Set<string>();
  for (const inner of skills) {
    for (const outer of all.around(inner.folder))
      if (outer.mountId !== inner.mountId) keys.add(keyOf(inner)).add(keyOf(outer));
  }
  return keys;
}

/** Makes the test of whether another mount has resources in a skill's folder. */
function enteredByOthers(offers: Offer[], skills: Folders): (skill: Owned) => boolean {
  const starts = offers.map(({ mountId, templates }) => ({ mountId, texts: templates.map(fixedStart) }));
  const entered = new Set<string>();
  for (const [index, { mountId, resources }] of offers.entries()) {
    for (const uri of [...resources, ...starts[index]!.texts]) {
      for (const skill of skills.around(withoutQuery(uri))) if (skill.mountId !== mountId) entered.add(keyOf(skill));
    }
  }
  // Every server on the SDK has the template `skill://{+path}`, so under that scheme a template says nothing.
  const isUnderTemplate = (mountId: string, folder: string) =>
    !hasSkillScheme(folder) &&
    starts.some((other) => other.mountId !== mountId && other.texts.some((start) => folder.startsWith(start)));
  return (skill) => entered.has(keyOf(skill)) || isUnderTemplate(skill.mountId, skill.folder);
}
