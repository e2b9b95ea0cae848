// Marks the words in which one answer differs from another.

// The time and the memory that comparing takes grow with the product of the two lengths.
const MOST_COMPARED_WORDS = 1500;

// The pieces of `text`, with those that `other` lacks inside a mark.
function withDifferences(text, other) {
  const [own, theirs] = [text, other].map((answer) => answer.match(/[\u3040-\u9fff]|[^\s\u3040-\u9fff]+\s*|\s+/g) ?? []);
  if (Math.max(own.length, theirs.length) > MOST_COMPARED_WORDS) return [text];
  const same = (i, j) => own[i].trim() === theirs[j].trim();
  // common[i][j] is the length of the longest sequence that own[i…] and theirs[j…] share.
  const common = Array.from({ length: own.length + 1 }, () => new Uint16Array(theirs.length + 1));
  for (let i = own.length - 1; i >= 0; i--) {
    for (let j = theirs.length - 1; j >= 0; j--) {
      common[i][j] = same(i, j) ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const runs = [];
  for (let i = 0, j = 0; i < own.length; ) {
    const isShared = j < theirs.length && same(i, j);
    if (!isShared && j < theirs.length && common[i][j + 1] > common[i + 1][j]) {
      j++;
      continue;
    }
    if (runs.at(-1)?.isShared === isShared) runs.at(-1).text += own[i];
    else runs.push({ isShared, text: own[i] });
    i++;
    if (isShared) j++;
  }
  return runs.map((run) => (run.isShared ? run.text : h("mark", run.text)));
}
