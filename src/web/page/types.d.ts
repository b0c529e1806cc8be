// What berthd sends the page: see web/data.h. Times are in RFC 3339.

export interface Section<Row> {
	total: number;
	matched: number;
	rows: Row[];
}

export interface Problem {
	level: "problem" | "warning";
	kind: string;
	object: string;
	verdict: string;
	detail?: string;
	advice: string;
	since?: string;
}

export interface Attention {
	problems: number;
	warnings: number;
	rows: Problem[];
}

export interface Space {
	scope: "volume" | "disk" | "share";
	totalBytes: number;
	usedBytes: number;
	availableBytes: number;
	usedPercent: number;
	inodesPercent?: number;
	measuredAt: string;
	current: boolean;
}

export interface Volume {
	namespace: string;
	name: string;
	plugin: string;
	class?: string;
	state: string;
	capacityBytes: number;
	pendingBytes: number;
	labels: Record<string, string>;
	protected: boolean;
	temporary: boolean;
	replaced: boolean;
	block: boolean;
	health: {state: string; message?: string};
	space?: Space;
	measureError?: string;
	usedBy: string[];
	holderCount: number;
	lastUse?: {endedAt: string; holder?: string};
	lastCopyAt?: string;
}

export interface VolumeInFull extends Volume {
	createdAt: string;
	accessMode: string;
	registered: boolean;
	host?: string;
	claims: Section<{workload: string; holders: string[]; node: string; readOnly: boolean; state: string}>;
	snapshots: Section<{name: string; state: string; sizeBytes: number; takenAt: string}>;
}

export interface Schedule {
	namespace: string;
	name: string;
	selector?: string;
	every: string;
	at?: string;
	keep: number;
	offHost: boolean;
	state: string;
	volumeCount: number;
	nextRunAt?: string;
	lastCopyAt?: string;
}

export interface Happening {
	time: string;
	level: "info" | "warning";
	kind: string;
	object: string;
	reason: string;
	message: string;
	by?: string;
}

export interface Reply {
	node: string;
	version: string;
	time: string;
	clustered: boolean;
	catalogKnown: boolean;
	measuring: boolean;
	attention: Attention;
	events: Section<Happening>;
}

export interface Overview extends Reply {
	volumes: Section<Volume> & {inUse: number; elsewhere: number; copied: number; page: number; pages: number};
	schedules: Section<Schedule>;
	plugins: Section<{name: string; types: string[]; healthy: boolean; message?: string}>;
	devices: Section<{name: string; driver: string; pool: string; health: string; workloads: string[]}>;
	nodes: Section<{name: string; state: string; claims: number; leads: string[]}>;
}

export interface VolumePage extends Reply {
	volume?: VolumeInFull;
}

// Whatever is false, undefined or "" is left out.
export type Content = Node | string | false | undefined | Content[];
