// Body sites to choose from. The same words at each visit are what finds a lesion again.

const SINGLE = [
  "Scalp",
  "Forehead",
  "Nose",
  "Lip",
  "Chin",
  "Neck",
  "Chest",
  "Abdomen",
  "Upper back",
  "Lower back",
];
const PAIRED = [
  "ear",
  "cheek",
  "shoulder",
  "upper arm",
  "forearm",
  "hand",
  "flank",
  "buttock",
  "thigh",
  "lower leg",
  "foot",
];

export const BODY_SITES = [
  ...SINGLE,
  ...PAIRED.flatMap((part) => [`Left ${part}`, `Right ${part}`]),
];
