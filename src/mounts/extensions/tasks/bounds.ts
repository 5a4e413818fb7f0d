/** A task that is this old fails, and none is kept for longer. */
export const MAX_AGE_MS = 24 * 3_600_000;

/** How long a task that has ended is kept: if nobody has said, and at least. */
export const KEPT_MS = { usual: 3_600_000, least: 60_000 };

/** The time between two polls: if the server names none, and its bounds. A call that waits has its `first` poll sooner. */
export const POLL_MS = { usual: 1000, least: 100, most: 30_000, first: 25 };

/** How long an answer waits for a busy server's state, before it goes with what is known. */
export const REFRESH_MS = 1000;

/** The most characters of a status message. */
export const LONGEST_MESSAGE = 4096;

/** How many tasks are held, running or not. One owner cannot use up the room of the others. */
export const MOST_TASKS = { ofOwner: 256, inAll: 4096 };

/** How many requests of one task may wait: the server's for an answer, and clients' for the result. */
export const MOST_WAITING = 64;

/** A whole number of milliseconds within these bounds. */
export const within = (ms: number, least: number, most: number): number =>
  Math.round(Math.min(Math.max(ms, least), most));
