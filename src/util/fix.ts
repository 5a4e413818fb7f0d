/** The `patchbay` command that fixes a problem. */
export interface Fix {
  args: string[];
  /** The id of the session that the command must be run in. */
  session?: string | undefined;
}

/** Quotes one word of a command that the user is told to run. */
export const shellWord = (word: string): string =>
  /^[\w@%+=:,./\\-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

export const showFix = ({ args, session }: Fix): string =>
  ["patchbay", ...args, ...(session === undefined ? [] : ["--session", session])].map(shellWord).join(" ");

/** A problem and its fix as one message. */
export const withFix = (reason: string, fix: Fix | undefined): string =>
  fix ? `${reason}; run: ${showFix(fix)}` : reason;
